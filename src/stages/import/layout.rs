//! How the axes of an imported array map to temperatures, samples, sites and components.

use itertools::Itertools;

use crate::xy::SIZES;

#[derive(Clone, Copy, PartialEq)]
pub enum Components {
    /// One angle for each site.
    Angle,
    /// All cosines, then all sines.
    Before,
    /// A cosine and a sine for each site.
    After,
}

#[derive(Clone, PartialEq)]
pub struct Layout {
    pub size: usize,
    pub samples: usize,
    pub components: Components,
    /// The axes that count configurations, and those within one.
    pub outer: Vec<usize>,
    pub inner: Vec<usize>,
}

impl Layout {
    /// The one reading of `shape` that fits, or why there is none.
    pub fn infer(shape: &[usize], temperatures: usize, vectors: bool, size: Option<usize>) -> Result<Self, String> {
        let side = |lattice: &[usize]| match *lattice {
            [rows, columns] => (rows == columns).then_some(rows),
            [sites] => Some(sites.isqrt()).filter(|side| side * side == sites),
            _ => None,
        };
        let reading = |(split, components): (usize, Components)| {
            let (outer, inner) = shape.split_at_checked(split)?;
            let samples = match *outer {
                [count, samples] => (count == temperatures).then_some(samples),
                [merged] => merged.is_multiple_of(temperatures).then_some(merged / temperatures),
                _ => None,
            }?;
            let found = match (components, inner) {
                (Components::Angle, lattice)
                | (Components::Before, [2, lattice @ ..])
                | (Components::After, [lattice @ .., 2]) => side(lattice),
                _ => None,
            }?;
            let fits = samples > 0 && SIZES.contains(&found) && size.is_none_or(|size| size == found);
            fits.then(|| Self { size: found, samples, components, outer: outer.to_vec(), inner: inner.to_vec() })
        };
        let components: &[_] = if vectors { &[Components::Before, Components::After] } else { &[Components::Angle] };
        match &[1, 2].into_iter().cartesian_product(components.iter().copied()).filter_map(reading).collect_vec()[..] {
            [only] => Ok(only.clone()),
            [] => Err(format!(
                "its shape {shape:?} is not [temperatures, samples, L, L] for {temperatures} temperatures and L from 3 to 256, \
                 nor that with the first two axes merged or the lattice flat{}",
                if vectors { ", with an axis of two before or after the lattice" } else { "" }
            )),
            several => Err(format!(
                "its shape {shape:?} is ambiguous: set `size` to {}",
                several.iter().map(|layout| layout.size).join(" or ")
            )),
        }
    }

    /// The values of one configuration.
    pub fn values(&self) -> usize {
        self.inner.iter().product()
    }
}

/// The place in C order of the element that has this place in Fortran order.
pub fn c_place(mut fortran_place: usize, shape: &[usize]) -> usize {
    shape.iter().fold(0, |place, &length| {
        let index = fortran_place % length;
        fortran_place /= length;
        place * length + index
    })
}
