//! The checks of the engine, written once. `cpu.rs`, `emulated.rs` and `gpu.rs` run them on their device.

mod adapters;
pub mod case;
pub mod decoder_ops;
pub mod episode_ops;
mod fixture;
mod hpcl;
mod methods;
pub mod ops;
pub mod training;

pub use adapters::{
    an_adapter_trains_as_on_the_cpu_and_repeats, bert_with_an_adapter_matches_peft,
    mistral_with_adapters_matches_peft,
};
pub use fixture::{loss_and_gradients_match_pytorch, vectors_match_transformers};
pub use hpcl::hpcl_matches_pytorch;
pub use training::{
    adam_matches_the_textbook, clustering_survives_nan, clusters_match_the_textbook,
    training_matches_the_cpu_and_repeats,
};

pub use methods::{cpl_matches_pytorch, later_tasks_move_the_top_view_and_no_other, relata_matches_pytorch};

/// Declares every test. The enclosing module's `device()` gives the device, or `None` to skip.
macro_rules! suite {
    () => {
        suite!(ops: linear, gelu, norm, embedding, attention, gather, pool, shared_input, cosine, info_nce, margin, triplet);
        suite!(decoder_ops: rms_norm, rope, swiglu, lora);
        suite!(episode_ops: local_pool, cross_attention, prototypes, episode_scores, rearranging);
        suite!(
            checks: adam_matches_the_textbook,
            clusters_match_the_textbook,
            clustering_survives_nan,
            vectors_match_transformers,
            relata_matches_pytorch,
            later_tasks_move_the_top_view_and_no_other,
            cpl_matches_pytorch,
            loss_and_gradients_match_pytorch,
            training_matches_the_cpu_and_repeats,
            hpcl_matches_pytorch,
            mistral_with_adapters_matches_peft,
            bert_with_an_adapter_matches_peft,
            an_adapter_trains_as_on_the_cpu_and_repeats
        );
    };
    (checks: $($check:ident),*) => {
        $(#[test]
        fn $check() {
            if let Some(device) = device() {
                crate::suite::$check(&device);
            }
        })*
    };
    ($module:ident: $($op:ident),*) => {
        $(#[test]
        fn $op() {
            if let Some(device) = device() {
                crate::suite::case::for_all(crate::suite::$module::$op(), |case| case.check(&device));
            }
        })*
    };
}
