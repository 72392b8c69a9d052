//! The `xyexp` command.

// Training allocates and frees large tensors at every step, which the system allocator pays for in page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    xyexp::cli::main(xyexp::stages::registry())
}
