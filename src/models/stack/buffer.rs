//! Room for what one layer hands to the next, used again without clearing, which would take a tenth of a pass.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use crate::simd::Lanes;

/// A thread keeps about as many as one tile has in use, and none above 1 MiB.
const MOST_KEPT: usize = 24;
const LONGEST_KEPT: usize = (1 << 20) / size_of::<Lanes>();

thread_local! {
    /// The last was given back last, and is the likeliest to be in cache.
    static KEPT: RefCell<Vec<Vec<Lanes>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub struct Buffer(Vec<Lanes>);

impl Buffer {
    /// So many vectors with any values in them. Each lane must be written before it is read.
    pub fn uncleared(len: usize) -> Self {
        let used = KEPT.with_borrow_mut(|kept| Some(kept.remove(kept.iter().rposition(|used| used.len() == len)?)));
        let mut vectors = used.unwrap_or_else(|| Lanes::zeros(len));
        if cfg!(test) {
            // So that a lane that is read too early spoils the result.
            Lanes::flat_mut(&mut vectors).fill(f32::NAN);
        }
        Self(vectors)
    }

    pub fn zeros(len: usize) -> Self {
        let mut buffer = Self::uncleared(len);
        Lanes::flat_mut(&mut buffer).fill(0.0);
        buffer
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if (1..=LONGEST_KEPT).contains(&self.0.len()) {
            KEPT.with_borrow_mut(|kept| {
                if kept.len() == MOST_KEPT {
                    kept.remove(0);
                }
                kept.push(std::mem::take(&mut self.0));
            });
        }
    }
}

impl Deref for Buffer {
    type Target = [Lanes];

    fn deref(&self) -> &[Lanes] {
        &self.0
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [Lanes] {
        &mut self.0
    }
}
