//! The checks of the engine, written once. `cpu.rs`, `emulated.rs` and `gpu.rs` run them on their device.

mod adapters;
pub mod baseline_ops;
mod baselines;
pub mod case;
pub mod decoder_ops;
pub mod episode_ops;
mod families;
mod fixture;
mod hpcl;
mod methods;
pub mod ops;
mod rounding;
pub mod training;

pub use adapters::{
    an_adapter_trains_as_on_the_cpu_and_repeats, bert_with_an_adapter_matches_peft,
    mistral_with_adapters_matches_peft,
};
pub use baselines::{distillation_matches_pytorch, mutual_information_matches_pytorch};
pub use families::{encoders_and_their_heads_match_transformers, qwen_matches_peft};
pub use fixture::{loss_and_gradients_match_pytorch, vectors_match_transformers};
pub use hpcl::hpcl_matches_pytorch;
pub use ops::large_cosines_have_the_accuracy_of_f32;
pub use training::{
    adam_matches_the_textbook, clustering_survives_nan, clusters_match_the_textbook,
    training_matches_the_cpu_and_repeats,
};

pub use methods::{
    a_prototype_follows_half_of_its_memorys_drift, cpl_matches_pytorch,
    later_tasks_move_the_top_representation_and_no_other, relata_matches_pytorch,
};

/// Declares every test. The enclosing module's `on_device(cards, check)` runs a check on its device, or skips it.
/// The emulator runs it on that many of its cards, which round differently.
macro_rules! suite {
    () => {
        /// Each op alone. The checks for a GPU host run these under compute-sanitizer.
        mod op {
            use super::on_device;

            suite!(ops: linear, gelu, norm, embedding, attention, gather, pool, shared_input, weight_as_input);
            suite!(ops: cosine, info_nce, margin, triplet);
            suite!(baseline_ops: drop_out, divergence, own_share, hard_triplet);
            suite!(decoder_ops: rms_norm, head_norm, rope, gated, activation, lora);
            suite!(episode_ops: local_pool, cross_attention, prototypes, episode_scores, rearranging);
            suite!(on 1 cards: adam_matches_the_textbook, clusters_match_the_textbook, clustering_survives_nan);
        }
        suite!(
            on 4 cards: large_cosines_have_the_accuracy_of_f32,
            vectors_match_transformers,
            relata_matches_pytorch,
            cpl_matches_pytorch,
            mutual_information_matches_pytorch,
            distillation_matches_pytorch,
            loss_and_gradients_match_pytorch,
            hpcl_matches_pytorch,
            encoders_and_their_heads_match_transformers,
            qwen_matches_peft,
            mistral_with_adapters_matches_peft,
            bert_with_an_adapter_matches_peft
        );
        suite!(
            on 1 cards: later_tasks_move_the_top_representation_and_no_other,
            a_prototype_follows_half_of_its_memorys_drift,
            training_matches_the_cpu_and_repeats,
            an_adapter_trains_as_on_the_cpu_and_repeats
        );
    };
    (on $cards:literal cards: $($check:ident),*) => {
        $(#[test]
        fn $check() {
            on_device($cards, crate::suite::$check);
        })*
    };
    ($module:ident: $($op:ident),*) => {
        $(#[test]
        fn $op() {
            on_device(1, |device| {
                crate::suite::case::for_all(crate::suite::$module::$op(), |case| case.check(device));
            });
        })*
    };
}
