//! Each mistake gives one error, on the right token, that names the fix. `TRYBUILD=overwrite` updates the snapshots.

#[test]
fn mistakes_are_explained() {
    trybuild::TestCases::new().compile_fail("fail/*.rs");
}
