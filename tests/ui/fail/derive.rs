use repeat_submit::KeyPart;

struct Db;

#[derive(KeyPart)]
struct Unkeyed {
    id: u8,
    db: Db,
}

#[derive(KeyPart)]
struct Unknown {
    #[key_part(skip)]
    id: u8,
}

#[derive(KeyPart)]
struct Twice {
    #[key_part(ignore, serde)]
    id: u8,
}

#[derive(KeyPart)]
enum OnVariant {
    #[key_part(ignore)]
    Cash,
}

#[derive(KeyPart)]
#[key_part(serde)]
struct Both {
    #[key_part(ignore)]
    id: u8,
}

fn main() {}
