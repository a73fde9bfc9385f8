#[global_allocator]
static ALLOCATOR: russet_server::Allocator = russet_server::Allocator;

fn main() -> std::process::ExitCode {
    russet_server::run(std::env::args_os().skip(1))
}
