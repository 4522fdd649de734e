//! The expected calibration error (Naeini et al., 2015), in ten bins of equal width.

const BINS: usize = 10;

#[derive(Default)]
pub struct Calibration {
    /// In each bin, the sum of the confidences less the number of right answers.
    excess: [f64; BINS],
    count: usize,
}

impl Calibration {
    pub fn add(&mut self, confidence: f32, is_right: bool) {
        let bin = ((confidence * BINS as f32) as usize).min(BINS - 1);
        self.excess[bin] += f64::from(confidence) - f64::from(is_right);
        self.count += 1;
    }

    /// In points, if there has been an answer.
    pub fn error(&self) -> Option<f64> {
        (self.count > 0)
            .then(|| 100.0 * self.excess.iter().map(|excess| excess.abs()).sum::<f64>() / self.count as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_cancel_within_a_bin_and_not_between_bins() {
        let mut calibration = Calibration::default();
        assert_eq!(calibration.error(), None);
        for (confidence, is_right) in [(0.5, true), (0.5, false), (0.75, true), (1.0, false)] {
            calibration.add(confidence, is_right);
        }
        assert_eq!(calibration.error(), Some(31.25));
    }
}
