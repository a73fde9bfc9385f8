fn main() -> std::process::ExitCode {
    russet_server::run(std::env::args_os().skip(1))
}
