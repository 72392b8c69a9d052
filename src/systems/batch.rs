//! Sixteen configurations side by side, one in each vector lane, and the forms that their spins take.

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use crate::simd::{LaneRng, Lanes, Mask, Pack, Part};

/// The spins of an L x L torus. Lanes never mix, so any L works without shuffles.
#[derive(Clone, Serialize, Deserialize)]
pub struct Batch {
    pub size: usize,
    /// The numbers of each site in turn, row by row.
    pub numbers: Vec<Lanes>,
}

impl Batch {
    pub fn sites(&self) -> usize {
        self.size * self.size
    }

    /// One row, for spins of the form `T`.
    #[inline(always)]
    pub fn row<S: Simd, T: Stored<S>>(&self, row: usize) -> &[Lanes] {
        &self.numbers[row * self.size * T::WIDTH..][..self.size * T::WIDTH]
    }
}

/// The next row or column on the torus.
#[inline(always)]
pub fn after(index: usize, size: usize) -> usize {
    if index + 1 == size { 0 } else { index + 1 }
}

/// The previous row or column on the torus.
#[inline(always)]
pub fn before(index: usize, size: usize) -> usize {
    if index == 0 { size - 1 } else { index - 1 }
}

/// A few numbers for each lane of a [`Part`], in registers. In memory they are consecutive [`Lanes`].
pub trait Stored<S: Simd>: Copy {
    /// How many numbers.
    const WIDTH: usize;

    /// The value at `place` among `stored`, which holds values of this form only.
    fn load(part: Part<S>, stored: &[Lanes], place: usize) -> Self;

    fn store(self, part: Part<S>, stored: &mut [Lanes], place: usize);

    /// `self` in the lanes of `mask`, and `otherwise` in the rest.
    fn where_true(self, mask: Mask<S>, otherwise: Self) -> Self;
}

/// Declares a struct of [`Pack`]s that is [`Stored`].
macro_rules! stored {
    ($(#[$doc:meta])* $name:ident { $($field:ident),+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name<S: Simd> {
            $(pub $field: Pack<S>),+
        }

        impl<S: Simd> $crate::systems::batch::Stored<S> for $name<S> {
            const WIDTH: usize = [$(stringify!($field)),+].len();

            #[inline(always)]
            fn load(part: $crate::simd::Part<S>, stored: &[$crate::simd::Lanes], place: usize) -> Self {
                let [$($field),+] = &stored.as_chunks().0[place];
                Self { $($field: part.load($field)),+ }
            }

            #[inline(always)]
            fn store(self, part: $crate::simd::Part<S>, stored: &mut [$crate::simd::Lanes], place: usize) {
                let [$($field),+] = &mut stored.as_chunks_mut().0[place];
                $(part.store(self.$field, $field);)+
            }

            #[inline(always)]
            fn where_true(self, mask: $crate::simd::Mask<S>, otherwise: Self) -> Self {
                Self { $($field: mask.select(self.$field, otherwise.$field)),+ }
            }
        }
    };
}
pub(super) use stored;

stored! {
    /// A sign, or the number of a state.
    Number { value }
}

stored! {
    /// A vector in the plane. Every continuous spin has this form.
    Vector { x, y }
}

impl<S: Simd> Vector<S> {
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self { x: crate::simd::splat(simd, 0.0), y: crate::simd::splat(simd, 0.0) }
    }

    /// The unit vector at `angle`.
    #[inline(always)]
    pub fn at(angle: Pack<S>) -> Self {
        let (x, y) = crate::simd::cos_sin(angle);
        Self { x, y }
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        Self { x: self.x + other.x, y: self.y + other.y }
    }

    #[inline(always)]
    pub fn minus(self, other: Self) -> Self {
        Self { x: self.x - other.x, y: self.y - other.y }
    }

    #[inline(always)]
    pub fn scaled(self, factor: Pack<S>) -> Self {
        Self { x: self.x * factor, y: self.y * factor }
    }

    /// The product as complex numbers, which adds the angles.
    #[inline(always)]
    pub fn times(self, other: Self) -> Self {
        Self { x: self.x.mul_sub(other.x, self.y * other.y), y: self.x.mul_add(other.y, self.y * other.x) }
    }

    /// The unit vector at `k` times its angle.
    #[inline(always)]
    pub fn power(self, k: usize) -> Self {
        let mut power = self;
        for _ in 1..k {
            power = power.times(self);
        }
        power
    }

    #[inline(always)]
    pub fn dot(self, other: Self) -> Pack<S> {
        self.x.mul_add(other.x, self.y * other.y)
    }

    /// The sine of the angle from `self` to `other`.
    #[inline(always)]
    pub fn cross(self, other: Self) -> Pack<S> {
        self.x.mul_sub(other.y, self.y * other.x)
    }

    /// `other` as seen from the direction of `self`: the cosine and sine of the angle between them.
    #[inline(always)]
    pub fn toward(self, other: Self) -> Self {
        Self { x: self.dot(other), y: self.cross(other) }
    }

    /// One Newton step toward unit length, against rounding drift.
    #[inline(always)]
    pub fn renormalised(self) -> Self {
        self.scaled(self.dot(self).mul_add(-0.5, 1.5))
    }
}

/// `state` modulo `states`, for a state that is less than one round out of range.
#[inline(always)]
pub fn wrapped<S: Simd>(_: S, state: Pack<S>, states: f32) -> Pack<S> {
    let state = state.simd_lt(0.0).select(state + states, state);
    state.simd_ge(states).select(state - states, state)
}

impl<S: Simd> Number<S> {
    /// The reflection k → r - k of a ring of states that takes `state` to a random other one, given by its r.
    #[inline(always)]
    pub fn mirror_of_state(simd: S, state: Pack<S>, states: f32, rng: &mut LaneRng<S>) -> Self {
        let image = wrapped(simd, state + rng.below(states - 1.0) + 1.0, states);
        Self { value: wrapped(simd, state + image, states) }
    }
}
