//! Timing, and the table of results, which prints as it grows.

use std::time::Instant;

use relata::Result;
use relata::engine::Device;
use serde::Serialize;

/// The least that a row must do, by which its speed is judged.
#[derive(Clone, Copy)]
pub enum Work {
    Bytes(usize),
    Flops(usize),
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
    share_of_ceiling: Option<f64>,
}

#[derive(Serialize)]
pub struct Table {
    device: String,
    rows: Vec<Row>,
    #[serde(skip)]
    filters: Vec<String>,
}

impl Table {
    pub fn new(device: String, filters: Vec<String>) -> Self {
        println!(
            "{device}\n\n| {:28} | {:24} | {:>12} | {:>20} | Of ceiling |",
            "Benchmark", "Size", "Time", "Rate"
        );
        println!("|{:-<30}|{:-<26}|{:->14}|{:->22}|{:->12}|", "", "", ":", ":", ":");
        Self { device, rows: Vec::new(), filters }
    }

    pub fn wants(&self, part: &str, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| filter == part || name.contains(filter))
    }

    /// The first row in each unit is that unit's ceiling.
    pub fn add(&mut self, name: &str, size: &str, seconds: f64, work: Work) {
        let (rate, unit) = match work {
            Work::Bytes(bytes) => (Some(bytes as f64 / seconds / 1e9), "GB/s"),
            Work::Flops(flops) => (Some(flops as f64 / seconds / 1e12), "TFLOP/s"),
            Work::Sentences(count) => (Some(count as f64 / seconds), "sentences/s"),
            Work::Latency => (None, ""),
        };
        let ceiling = self.rows.iter().find(|row| row.unit == unit && row.name.starts_with("ceiling"));
        let share_of_ceiling =
            rate.zip(ceiling.and_then(|row| row.rate)).map(|(rate, ceiling)| rate / ceiling);
        let (scale, time_unit) =
            [(1.0, "s"), (1e-3, "ms")].into_iter().find(|unit| seconds >= unit.0).unwrap_or((1e-6, "µs"));
        let time = format!("{:.2} {time_unit}", seconds / scale);
        let speed =
            rate.map_or(String::new(), |rate| format!("{rate:.*} {unit}", if rate < 1.0 { 3 } else { 1 }));
        let share = share_of_ceiling.map_or(String::new(), |share| format!("{:.0}%", 100.0 * share));
        println!("| {name:28} | {size:24} | {time:>12} | {speed:>20} | {share:>10} |");
        self.rows.push(Row { name: name.into(), size: size.into(), seconds, rate, unit, share_of_ceiling });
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
    let (started, mut times) = (Instant::now(), Vec::new());
    while times.len() < 3 || started.elapsed().as_secs_f64() < 0.15 {
        times.push(once()?);
    }
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2])
}
