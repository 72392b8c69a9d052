//! Numbers for the parts of one experiment, each of its own type so that none can be taken for another.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

/// A place in a list, counted from zero.
pub trait Id: Copy {
    fn at(place: usize) -> Self;
    fn place(self) -> usize;
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(usize);

        impl Id for $name {
            fn at(place: usize) -> Self {
                Self(place)
            }

            fn place(self) -> usize {
                self.0
            }
        }
    };
}

id! {
    /// A job. It is greater than those of all jobs that it reads.
    JobId
}
id! {
    /// A stage. It is greater than those of all stages that it reads.
    StageId
}
id! {
    /// An axis, in the order of the file.
    AxisId
}
id! {
    /// A label within its axis, in the order of the file.
    LabelId
}

/// A list with one `T` for each `I`.
pub struct ById<I, T> {
    items: Vec<T>,
    id: PhantomData<I>,
}

impl<I: Id, T> ById<I, T> {
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// The id that the next item will get.
    pub fn next_id(&self) -> I {
        I::at(self.items.len())
    }

    pub fn push(&mut self, item: T) -> I {
        self.items.push(item);
        I::at(self.items.len() - 1)
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = I> + use<I, T> {
        (0..self.items.len()).map(I::at)
    }

    pub fn iter(&self) -> std::slice::Iter<'_, T> {
        self.items.iter()
    }

    pub fn into_items(self) -> Vec<T> {
        self.items
    }

    /// A list with a value for each of the same ids.
    pub fn map<U>(&self, value: impl FnMut(&T) -> U) -> ById<I, U> {
        self.items.iter().map(value).collect()
    }
}

impl<I, T> Default for ById<I, T> {
    fn default() -> Self {
        Self { items: Vec::new(), id: PhantomData }
    }
}

impl<I, T> FromIterator<T> for ById<I, T> {
    fn from_iter<Items: IntoIterator<Item = T>>(items: Items) -> Self {
        Self { items: items.into_iter().collect(), id: PhantomData }
    }
}

impl<I: Id, T> Index<I> for ById<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.items[id.place()]
    }
}

impl<I: Id, T> IndexMut<I> for ById<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.items[id.place()]
    }
}
