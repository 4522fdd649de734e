//! The CPU, which is the kernels' reference, against finite differences, textbooks and PyTorch.

mod common;
#[macro_use]
mod suite;

mod on_the_cpu {
    use relata::engine::Device;

    fn on_device(_cards: u32, check: impl Fn(&Device)) {
        check(&Device::cpu());
    }

    suite!();
}
