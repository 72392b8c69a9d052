//! Named random streams, so that a result depends on its seed and on nothing else.

use rand::SeedableRng;

/// The generator that every job draws from.
pub type Stream = rand_xoshiro::Xoshiro256PlusPlus;

/// The stream for `purpose` and `words`. Hashing keeps nearby seeds from overlapping.
pub fn stream(purpose: &str, words: &[u64]) -> Stream {
    let mut hasher = blake3::Hasher::new_derive_key(purpose);
    for word in words {
        hasher.update(&word.to_le_bytes());
    }
    Stream::from_seed(hasher.finalize().into())
}

/// A temperature as a word for [`stream`]; one that differs by rounding gives the same word.
pub fn temperature_word(temperature: f64) -> u64 {
    (temperature * 1e8).round() as u64
}
