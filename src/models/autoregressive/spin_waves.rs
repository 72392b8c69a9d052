//! The couplings of a site to some known ones when all other sites are integrated out of the harmonic theory.
//!
//! They depend on the geometry alone, and are exact for continuous spins as T → 0. The network starts from them, so
//! it has only the corrections to learn, and the seams of a size that it has never seen are nearly right already.

use std::f64::consts::TAU;

use nalgebra::{DMatrix, DVector};

pub struct SpinWaves {
    size: usize,
    /// Half the variance of the difference between two angles, at unit T and stiffness, by their distance along each
    /// axis. It is half the resistance between the two sites in a torus of unit resistors.
    variogram: DMatrix<f64>,
}

impl SpinWaves {
    pub fn new(size: usize) -> Self {
        let cosine = |steps: usize| (TAU * steps as f64 / size as f64).cos();
        let modes = DMatrix::from_fn(size, size, |kx, ky| match (kx, ky) {
            (0, 0) => 0.0,
            _ => 1.0 / ((4.0 - 2.0 * cosine(kx) - 2.0 * cosine(ky)) * (size * size) as f64),
        });
        let waves = DMatrix::from_fn(size, size, |distance, k| cosine(distance * k));
        let correlation = &waves * modes * &waves;
        Self { size, variogram: correlation.map(|one| correlation[(0, 0)] - one) }
    }

    fn between(&self, one: usize, other: usize) -> f64 {
        let size = self.size;
        self.variogram[((one / size).abs_diff(other / size), (one % size).abs_diff(other % size))]
    }

    /// The J of each of the distinct sites `known` in log q(θ) = −Σ J (θ − θ_known)² / 2T.
    pub fn couplings(&self, site: usize, known: &[usize]) -> Vec<f32> {
        let covariance_of_differences = DMatrix::from_fn(known.len(), known.len(), |one, other| {
            let (one, other) = (known[one], known[other]);
            self.between(site, one) + self.between(site, other) - self.between(one, other)
        });
        let factors = covariance_of_differences.cholesky().expect("distinct sites have independent differences");
        factors.solve(&DVector::repeat(known.len(), 1.0)).iter().map(|&coupling| coupling as f32).collect()
    }
}
