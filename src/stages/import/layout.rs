//! How the axes of an imported array, or the rows of a text file, map to temperatures, samples, sites and components.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::rows::Extent;
use crate::system::SIZES;

#[derive(Clone, Copy, PartialEq)]
pub enum Components {
    /// One value for each site.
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
    /// The number of values in one configuration.
    pub fn values(&self) -> usize {
        self.inner.iter().product()
    }

    /// The number of configurations at all temperatures.
    pub fn configurations(&self) -> usize {
        self.outer.iter().product()
    }
}

/// What the stage says of its file.
pub struct Expected {
    pub temperatures: usize,
    pub vectors: bool,
    pub size: Option<usize>,
}

impl Expected {
    /// The one reading of an array's shape that fits.
    pub fn array_layout(&self, shape: &[usize]) -> Result<Layout> {
        let mut readings = self.readings(shape);
        if readings.is_empty() {
            // Channel and batch axes of length one change no value's place, in either memory order.
            readings = self.readings(&shape.iter().copied().filter(|&length| length != 1).collect_vec());
            // [1, samples, L, L] is one temperature, and must not be cut into several.
            readings.retain(|layout| shape[0] != 1 || self.temperatures == 1 || layout.outer.len() == 2);
        }
        let vectors = ", with an axis of two before or after the lattice (one number for each site is another \
                       `unit`, such as `radians` or `spins`)";
        let wanted = format!(
            "[temperatures, samples, L, L] {}, nor that with the first two axes merged or the lattice flat{}",
            self.in_words(),
            if self.vectors { vectors } else { "" }
        );
        only_reading(readings, &format!("its shape {shape:?}"), &wanted)
    }

    /// The one reading of a text file that fits: L rows to a lattice, a lattice in each row, or a site in each row.
    pub fn text_layout(&self, extent: Extent) -> Result<Layout> {
        let (per_site, components) = if self.vectors { (2, Components::After) } else { (1, Components::Angle) };
        let mut readings = Vec::new();
        for size in SIZES.filter(|&size| self.allows(size)) {
            let values = size * size * per_site;
            // A single column fits nearly any size, so it is only read when the size is stated.
            let is_column = extent.columns == per_site && self.size.is_some();
            if !(extent.columns == size * per_site || extent.columns == values || is_column) {
                continue;
            }
            let rows_per_sample = self.temperatures * values / extent.columns;
            if !extent.is_exact || extent.rows.is_multiple_of(rows_per_sample) {
                let samples = extent.rows.div_ceil(rows_per_sample);
                let outer = vec![self.temperatures, samples];
                readings.push(Layout { size, samples, components, outer, inner: vec![values] });
            }
        }
        let rows = if extent.is_exact { extent.rows.to_string() } else { "many".to_owned() };
        let wanted = format!(
            "whole lattices {}, as L rows of L sites, as one row each or, with `size`, as one site in each row{}",
            self.in_words(),
            if self.vectors { "; a site is a cosine and a sine, unlike in `unit: radians` or `spins`" } else { "" }
        );
        only_reading(readings, &format!("its table of {rows} rows and {} columns", extent.columns), &wanted)
    }

    fn readings(&self, shape: &[usize]) -> Vec<Layout> {
        let components: &[_] =
            if self.vectors { &[Components::Before, Components::After] } else { &[Components::Angle] };
        let choices = (0..=2).cartesian_product(components);
        choices.filter_map(|(outer_axes, &components)| self.reading(shape, outer_axes, components)).collect()
    }

    /// The layout in which the first `outer_axes` axes count configurations, if the shape fits it.
    fn reading(&self, shape: &[usize], outer_axes: usize, components: Components) -> Option<Layout> {
        let (outer, inner) = shape.split_at_checked(outer_axes)?;
        let samples = match *outer {
            [] if self.temperatures == 1 => 1,
            [merged] if merged.is_multiple_of(self.temperatures) => merged / self.temperatures,
            [temperatures, samples] if temperatures == self.temperatures => samples,
            _ => return None,
        };
        let lattice = match (components, inner) {
            (Components::Angle, lattice)
            | (Components::Before, [2, lattice @ ..])
            | (Components::After, [lattice @ .., 2]) => lattice,
            _ => return None,
        };
        let size = match *lattice {
            [rows, columns] if rows == columns => rows,
            [sites] if sites.isqrt().pow(2) == sites => sites.isqrt(),
            _ => return None,
        };
        let fits = samples > 0 && self.allows(size);
        fits.then(|| Layout { size, samples, components, outer: outer.to_vec(), inner: inner.to_vec() })
    }

    fn allows(&self, size: usize) -> bool {
        SIZES.contains(&size) && self.size.is_none_or(|stated| stated == size)
    }

    fn in_words(&self) -> String {
        let plural = if self.temperatures == 1 { "" } else { "s" };
        let sizes = match self.size {
            Some(size) if SIZES.contains(&size) => format!("= {size}"),
            _ => format!("from {} to {}", SIZES.start(), SIZES.end()),
        };
        format!("for {} temperature{plural} and L {sizes}", self.temperatures)
    }
}

fn only_reading(readings: Vec<Layout>, found: &str, wanted: &str) -> Result<Layout> {
    match &readings[..] {
        [only] => Ok(only.clone()),
        [] => bail!("{found} is not {wanted}"),
        several => {
            let sizes = several.iter().map(|layout| layout.size).sorted().rev().join(" or ");
            bail!("{found} is ambiguous: set `size` to {sizes}")
        }
    }
}
