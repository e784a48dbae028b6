fn main() -> std::process::ExitCode {
    batchbox::cli::main()
}
