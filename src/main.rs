fn main() -> std::process::ExitCode {
    nbs_cli::main()
}
