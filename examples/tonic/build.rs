//! Compiles the service with no `protoc` installed, and makes every message and oneof a key part.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=shop.proto");
    tonic_prost_build::configure()
        .type_attribute(".shop", "#[derive(repeat_submit::KeyPart)]")
        .field_attribute(".shop.Order.clicked_at", "#[key_part(ignore)]")
        .compile_fds(protox::compile(["shop.proto"], ["."])?)?;
    Ok(())
}
