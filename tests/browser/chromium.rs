//! One person's headless Chromium.

use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};

use fantoccini::actions::{InputSource, MOUSE_BUTTON_LEFT, MouseActions, PointerAction};
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::json;
use testbed::{Folder, PATIENCE, Process, free_port};

pub struct Chromium {
    pub client: Client,
    // In this order, so that the browser has stopped before its files go.
    _driver: Process,
    _home: Folder,
}

impl Chromium {
    pub async fn start() -> Self {
        let (port, home) = (free_port(), Folder::create());
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={port}")).env("TMPDIR", home.join(""));
        let driver = Process::start(command, move || TcpStream::connect(("127.0.0.1", port)).is_ok());

        let mut arguments = vec!["--headless", "--disable-gpu", "--disable-quic", "--disable-component-update"];
        arguments.extend(["--window-size=1180,680", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]);
        if rustix::process::geteuid().is_root() {
            arguments.push("--no-sandbox");
        }
        // A person does not wait for the page to load before the second click.
        let capabilities = json!({ "pageLoadStrategy": "none", "goog:chromeOptions": { "args": arguments } });
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(capabilities.as_object().unwrap().clone());
        let client = builder.connect(&format!("http://127.0.0.1:{port}")).await.unwrap();
        Self { client, _driver: driver, _home: home }
    }

    /// Does `action`, waits for the page that follows, and returns its text.
    pub async fn navigate<T>(
        &self,
        action: impl AsyncFnOnce(&Client) -> Result<T, fantoccini::error::CmdError>,
    ) -> String {
        // A page that comes back from the history keeps its old mark, so each one is different.
        let mark = json!(format!("{:?}", Instant::now()));
        self.client.execute("window.mark = arguments[0]", vec![mark.clone()]).await.unwrap();
        action(&self.client).await.unwrap();
        let script =
            "return window.mark !== arguments[0] && document.readyState === 'complete' && document.body.innerText";
        let deadline = Instant::now() + PATIENCE;
        loop {
            // While the page changes, a script may fail.
            if let Ok(serde_json::Value::String(text)) = self.client.execute(script, vec![mark.clone()]).await {
                return text;
            }
            assert!(Instant::now() < deadline, "no new page came");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Presses a form's button with the mouse, `times` in quick succession.
    pub async fn submit(&self, form: &str, times: usize) -> String {
        let element = self.client.find(Locator::Css(&format!("#{form} button"))).await.unwrap();
        let mut mouse = MouseActions::new("mouse".into()).then(PointerAction::MoveToElement {
            element,
            duration: None,
            x: 0.0,
            y: 0.0,
        });
        for _ in 0..times {
            mouse = mouse
                .then(PointerAction::Down { button: MOUSE_BUTTON_LEFT })
                .then(PointerAction::Up { button: MOUSE_BUTTON_LEFT })
                .pause(Duration::from_millis(200));
        }
        self.navigate(async |client| client.perform_actions(mouse).await).await
    }
}
