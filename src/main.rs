/// The server takes and frees buffers for each request, which glibc does slowly.
#[global_allocator]
static ALLOCATOR: herdsim::cli::OrExit<mimalloc::MiMalloc> =
    herdsim::cli::OrExit(mimalloc::MiMalloc);

fn main() -> std::process::ExitCode {
    herdsim::cli::main()
}
