//! The kernels on a real GPU. Without one these tests say so and check nothing, unless
//! `RELATA_REQUIRE_GPU=1` makes that a failure.

mod common;
#[macro_use]
mod suite;

mod on_a_gpu {
    use std::io::{Write, stderr};
    use std::sync::Once;

    use relata::engine::{Build, Device, DeviceChoice};

    fn device() -> Option<Device> {
        static ANNOUNCE: Once = Once::new();
        let found = match Build::current() {
            None => Err(format!("this build has no kernels: {}", Build::why_absent().unwrap())),
            Some(_) => Some(Device::open(DeviceChoice::Auto).unwrap())
                .filter(Device::is_gpu)
                .ok_or("there is no GPU".to_owned()),
        };
        // Written directly, because the harness hides what passing tests print.
        ANNOUNCE.call_once(|| match &found {
            Ok(device) => writeln!(stderr().lock(), "on_a_gpu tests run on {device}").unwrap(),
            Err(reason) => writeln!(stderr().lock(), "on_a_gpu tests are SKIPPED: {reason}").unwrap(),
        });
        let required = std::env::var("RELATA_REQUIRE_GPU").is_ok_and(|value| value != "0");
        found.inspect_err(|reason| assert!(!required, "RELATA_REQUIRE_GPU is set, but {reason}")).ok()
    }

    fn on_device(_cards: u32, check: impl Fn(&Device)) {
        device().inspect(check);
    }

    suite!();
}
