//! Sixteen configurations side by side, one in each vector lane.

use fearless_simd::{dispatch, f32x16, prelude::*};
use serde::{Deserialize, Serialize};

use crate::simd::{self, LANES, Lanes};

/// One site of every lane, in memory.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Site {
    pub x: Lanes,
    pub y: Lanes,
}

/// One site of every lane, in registers.
#[derive(Clone, Copy)]
pub(super) struct Spin<S: Simd> {
    pub x: f32x16<S>,
    pub y: f32x16<S>,
}

impl Site {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> Spin<S> {
        Spin { x: self.x.load(simd), y: self.y.load(simd) }
    }
}

impl<S: Simd> Spin<S> {
    #[inline(always)]
    pub fn store(self) -> Site {
        Site { x: self.x.into(), y: self.y.into() }
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        Self { x: self.x + other.x, y: self.y + other.y }
    }

    #[inline(always)]
    pub fn scaled(self, factor: f32x16<S>) -> Self {
        Self { x: self.x * factor, y: self.y * factor }
    }

    #[inline(always)]
    pub fn dot(self, other: Self) -> f32x16<S> {
        self.x.mul_add(other.x, self.y * other.y)
    }

    /// The sine of the angle from `self` to `other`.
    #[inline(always)]
    pub fn cross(self, other: Self) -> f32x16<S> {
        self.x.mul_sub(other.y, self.y * other.x)
    }
}

/// Unit vectors on an L x L torus. Lanes never mix, so any L works without shuffles.
#[derive(Clone, Serialize, Deserialize)]
pub struct Batch {
    pub(super) size: usize,
    pub(super) sites: Vec<Site>,
}

impl Batch {
    /// Every spin along x.
    pub fn ordered(size: usize) -> Self {
        Self { size, sites: vec![Site { x: Lanes([1.0; LANES]), y: Lanes::default() }; size * size] }
    }

    /// Up to [`LANES`] configurations, one after the other; spare lanes are ordered.
    pub fn from_angles(size: usize, angles: &[f32]) -> Self {
        let mut sites = vec![Site::default(); size * size];
        for (lane, configuration) in angles.chunks(size * size).enumerate() {
            for (site, &angle) in sites.iter_mut().zip(configuration) {
                site.x.0[lane] = angle;
            }
        }
        dispatch!(simd::level(), simd => for site in &mut sites {
            let (x, y) = simd::cos_sin(site.x.load(simd));
            *site = Spin { x, y }.store();
        });
        Self { size, sites }
    }

    /// The angles of all lanes, one configuration after the other.
    pub fn to_angles(&self) -> Vec<f32> {
        let mut by_site = Vec::with_capacity(self.sites.len());
        dispatch!(simd::level(), simd => for site in &self.sites {
            by_site.push(Lanes::from(simd::atan2(site.y.load(simd), site.x.load(simd))));
        });
        let mut angles = Vec::with_capacity(LANES * by_site.len());
        for lane in 0..LANES {
            angles.extend(by_site.iter().map(|site| site.0[lane]));
        }
        angles
    }
}
