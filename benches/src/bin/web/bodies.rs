//! Request bodies of several shapes.

use benches::shop::Order;
use serde_json::json;

/// Each body holds this number once, where each request puts a number of its own.
const PLACEHOLDER: u64 = 100_000_000_000;

const JSON: &str = "application/json";

pub struct Shape {
    pub name: &'static str,
    pub content_type: &'static str,
    template: Vec<u8>,
    number_at: usize,
}

impl Shape {
    fn new(name: &'static str, content_type: &'static str, template: String) -> Self {
        let number_at = template.find(&PLACEHOLDER.to_string()).expect("the body has a place for its number");
        Self { name, content_type, template: template.into(), number_at }
    }

    /// Four members, one of which is a long text.
    pub fn order(bytes: usize) -> Self {
        Self::new("An order", JSON, String::from_utf8(Order::new(PLACEHOLDER, bytes).to_json()).expect("JSON is text"))
    }

    /// The other shapes, each of about `bytes`.
    pub fn others(bytes: usize) -> [Self; 8] {
        let fill = |piece: &dyn Fn(usize) -> String| {
            let mut text = String::new();
            for index in 0.. {
                if text.len() >= bytes {
                    break;
                }
                // Scrambled, so that names are not sorted already.
                text += &piece(index * 7919 % 100_003);
            }
            text
        };
        let json = |name, text| Self::new(name, JSON, text);
        let list = |name, item: &dyn Fn(usize) -> String| json(name, format!("[{}{PLACEHOLDER}]", fill(item)));
        let line = |n| format!(r#"{{"sku":"TEA-{n}","quantity":{},"price":{}.5,"gift":false}},"#, n % 9, n % 90);
        let indented = |n| format!("{:#},", json!({ "id": n, "tags": ["new", "green"], "to": { "city": "Kyoto" } }));
        let part = |n| format!("--b0undary\r\nContent-Disposition: form-data; name=f{n}\r\n\r\n{:200}\r\n", "text");
        [
            list("Small objects", &line),
            list("Indented JSON", &indented),
            json("One wide object", format!(r#"{{{}"id":{PLACEHOLDER}}}"#, fill(&|n| format!(r#""k{n}":{n},"#)))),
            list("Deep objects", &|n| format!("{}{n}{},", r#"{"b":0,"a":"#.repeat(40), "}".repeat(40))),
            list("Escapes", &|n| format!(r#""Caf\u00e9 \"{n}\"\nhttps:\/\/shop.test\/ and a line of text\n","#)),
            list("Numbers", &|n| format!("{n}.25,")),
            Self::new(
                "A form",
                "application/x-www-form-urlencoded",
                format!("{}id={PLACEHOLDER}", fill(&|n| format!("f{n}=a+b%21&"))),
            ),
            Self::new(
                "Multipart",
                "multipart/form-data; boundary=b0undary",
                format!("{}{PLACEHOLDER}\r\n--b0undary--\r\n", fill(&part)),
            ),
        ]
    }

    pub fn numbered(&self, number: u64) -> Vec<u8> {
        let (mut body, digits) = (self.template.clone(), (PLACEHOLDER + number).to_string());
        body[self.number_at..][..digits.len()].copy_from_slice(digits.as_bytes());
        body
    }
}
