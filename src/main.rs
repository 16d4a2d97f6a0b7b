//! The `isogpu` command.

fn main() -> std::process::ExitCode {
    isogpu::cli_main()
}
