//! The CPU, which is the kernels' reference, against finite differences, textbooks and PyTorch.

mod common;
#[macro_use]
mod suite;

mod on_the_cpu {
    use relata::engine::Device;

    fn device() -> Option<Device> {
        Some(Device::cpu())
    }

    suite!();
}
