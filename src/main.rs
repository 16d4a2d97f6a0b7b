//! The `isogpu` command.
fn main() {}
