//! Timing, and the table of results, which prints as it grows.

use std::path::PathBuf;
use std::time::Instant;

use relata::engine::Device;
use relata::{Error, Result};
use serde::Serialize;

/// The least that a row must do, by which its speed is judged.
#[derive(Clone, Copy)]
pub enum Work {
    Bytes(usize),
    /// Of products in the type of the device's dense layers.
    Flops(usize),
    /// Of products that must have the accuracy of f32.
    F32Flops(usize),
    Sentences(usize),
    /// Bound by latency, so only the time means anything.
    Latency,
}

#[derive(Serialize)]
struct Row {
    name: String,
    size: String,
    seconds: f64,
    rate: Option<f64>,
    unit: &'static str,
    /// The least time that the device could take, as a share of the time taken.
    share_of_ceiling: Option<f64>,
    /// The ceiling that sets that least time.
    bound_by: Option<&'static str>,
}

/// The seconds that the device takes at its best for one byte, one operation of each kind, and one launch.
#[derive(Default)]
pub struct Ceilings {
    pub byte: f64,
    pub flop: f64,
    pub f32_flop: f64,
    pub launch: f64,
}

impl Ceilings {
    /// The least time for this work in so many launches, and what sets it.
    fn least_seconds(&self, work: Work, launches: usize) -> Option<(f64, &'static str)> {
        let least = match work {
            Work::Bytes(bytes) => (bytes as f64 * self.byte, "copy"),
            Work::Flops(flops) => (flops as f64 * self.flop, "product"),
            // Three products of bf16 parts can stand in for one in f32.
            Work::F32Flops(flops) if 3.0 * self.flop < self.f32_flop => {
                (3.0 * flops as f64 * self.flop, "product")
            }
            Work::F32Flops(flops) => (flops as f64 * self.f32_flop, "f32 product"),
            Work::Sentences(_) | Work::Latency => return None,
        };
        let launching = launches as f64 * self.launch;
        Some(if launching > least.0 { (launching, "launch") } else { least })
    }
}

#[derive(Serialize)]
pub struct Table {
    device: String,
    rows: Vec<Row>,
    #[serde(skip)]
    pub ceilings: Option<Ceilings>,
    #[serde(skip)]
    filters: Vec<String>,
    #[serde(skip)]
    json: Option<PathBuf>,
}

impl Table {
    /// The file `json` is written anew after each row, so that a run which is cut short keeps what it measured.
    pub fn new(device: String, filters: Vec<String>, json: Option<PathBuf>) -> Self {
        println!("{device}\n");
        println!(
            "| {:28} | {:24} | {:>12} | {:>20} | Of ceiling | Bound by    |",
            "Benchmark", "Size", "Time", "Rate"
        );
        println!("|{:-<30}|{:-<26}|{:->14}|{:->22}|{:->12}|{:-<13}|", "", "", ":", ":", ":", "");
        Self { device, rows: Vec::new(), ceilings: None, filters, json }
    }

    pub fn wants(&self, part: &str, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| filter == part || name.contains(filter))
    }

    pub fn add(&mut self, name: &str, size: &str, seconds: f64, work: Work) -> Result<()> {
        self.add_passes(name, size, seconds, work, 1)
    }

    /// Each pass takes at least one launch.
    pub fn add_passes(
        &mut self,
        name: &str,
        size: &str,
        seconds: f64,
        work: Work,
        passes: usize,
    ) -> Result<()> {
        let (rate, unit) = match work {
            Work::Bytes(bytes) => (Some(bytes as f64 / seconds / 1e9), "GB/s"),
            Work::Flops(flops) | Work::F32Flops(flops) => (Some(flops as f64 / seconds / 1e12), "TFLOP/s"),
            Work::Sentences(count) => (Some(count as f64 / seconds), "sentences/s"),
            Work::Latency => (None, ""),
        };
        let least = self.ceilings.as_ref().and_then(|ceilings| ceilings.least_seconds(work, passes));
        let (share_of_ceiling, bound_by) = least.map(|(least, ceiling)| (least / seconds, ceiling)).unzip();
        let (scale, time_unit) =
            [(1.0, "s"), (1e-3, "ms")].into_iter().find(|unit| seconds >= unit.0).unwrap_or((1e-6, "µs"));
        let time = format!("{:.2} {time_unit}", seconds / scale);
        let speed =
            rate.map_or(String::new(), |rate| format!("{rate:.*} {unit}", if rate < 1.0 { 3 } else { 1 }));
        let share = share_of_ceiling.map_or(String::new(), |share| format!("{:.0}%", 100.0 * share));
        let bound = bound_by.unwrap_or_default();
        println!("| {name:28} | {size:24} | {time:>12} | {speed:>20} | {share:>10} | {bound:11} |");
        self.rows.push(Row {
            name: name.into(),
            size: size.into(),
            seconds,
            rate,
            unit,
            share_of_ceiling,
            bound_by,
        });

        let Some(path) = &self.json else { return Ok(()) };
        let text = serde_json::to_string_pretty(self).expect("a table is plain data");
        std::fs::write(path, text)
            .map_err(|error| Error::File { path: path.clone(), message: error.to_string() })
    }
}

/// The median time of `work`, over at least three runs and 0.15 s, once it is warm.
pub fn median_seconds(device: &Device, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut once = || {
        let started = Instant::now();
        work().and_then(|()| device.synchronize()).map(|()| started.elapsed().as_secs_f64())
    };
    // On a GPU the second run captures a graph.
    for _ in 0..if device.is_gpu() { 3 } else { 1 } {
        once()?;
    }
    let started = Instant::now();
    let mut times = Vec::new();
    while times.len() < 3 || started.elapsed().as_secs_f64() < 0.15 {
        times.push(once()?);
    }
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2])
}
