//! The kernels and their launch code on the emulator, which needs no GPU and no nvcc.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod common;
mod emulator;
#[macro_use]
mod suite;

mod on_the_emulator {
    use std::sync::LazyLock;

    use libloading::Library;
    use relata::engine::{Device, DeviceChoice};

    /// Once these are loaded, the dynamic linker gives them to whoever asks for NVIDIA's libraries by name.
    static LIBRARIES: LazyLock<[Library; 2]> = LazyLock::new(|| {
        // SAFETY: their initialisers only register kernels and signal handlers.
        ["libcuda.so.1", "libcublasLt.so.13"]
            .map(|name| unsafe { Library::new(crate::emulator::FOLDER.join(name)) }.unwrap())
    });

    /// Cards with an odd number are like an A100, and the others like an RTX 3090.
    fn device(card: u32) -> Device {
        // SAFETY: this is the function's signature in driver.cpp.
        let choose = unsafe { LIBRARIES[0].get::<extern "C" fn(u32)>("emulator_choose_card") }.unwrap();
        choose(card);
        let device = Device::open(DeviceChoice::Cuda(0)).unwrap();
        assert_eq!(device.to_string(), "cuda:0 (emulator)");
        device
    }

    /// The cards are numbered from 1, or from `EMULATOR_CARD`.
    fn on_device(cards: u32, check: impl Fn(&Device)) {
        let first = std::env::var("EMULATOR_CARD").map_or(1, |card| card.parse().unwrap());
        for card in first..first + cards {
            println!("on card {card}");
            check(&device(card));
        }
    }

    suite!();

    #[test]
    fn a_warm_step_is_one_graph_launch() {
        /// `Counts` in driver.h: allocations, launches outside a graph, graph launches and waits.
        #[repr(C)]
        struct Counts([u64; 4]);
        let device = device(0);
        // SAFETY: this is the function's signature in streams.cpp.
        let counts = unsafe { LIBRARIES[0].get::<extern "C" fn() -> Counts>("emulator_counts") }.unwrap();
        let mut after_step = Vec::new();
        crate::suite::training::train(&device, |_| after_step.push(counts().0));
        // Both shapes have been seen by step 3, and step 12 reads the loss.
        let spent: Vec<_> =
            after_step[10].iter().zip(after_step[2]).map(|(after, before)| after - before).collect();
        assert_eq!(spent, [0, 0, 8, 0]);
    }
}
