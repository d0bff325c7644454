//! Typed places in lists, so that a place in one list cannot be passed for a place in another.

/// Declares a newtype that indexes slices and vectors.
macro_rules! id {
    ($(#[$attribute:meta])* $name:ident($number:ty)) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name(pub $number);

        impl $crate::units::Id for $name {
            #[inline(always)]
            fn new(index: usize) -> Self {
                Self(index as $number)
            }

            #[inline(always)]
            fn index(self) -> usize {
                self.0.into()
            }
        }

        $crate::units::id!($name indexes [T]);
        $crate::units::id!($name indexes Vec<T>);
    };
    ($name:ident indexes $list:ty) => {
        impl<T> std::ops::Index<$name> for $list {
            type Output = T;

            #[inline(always)]
            fn index(&self, id: $name) -> &T {
                &self[$crate::units::Id::index(id)]
            }
        }

        impl<T> std::ops::IndexMut<$name> for $list {
            #[inline(always)]
            fn index_mut(&mut self, id: $name) -> &mut T {
                &mut self[$crate::units::Id::index(id)]
            }
        }
    };
}
pub(crate) use id;

pub trait Id: Copy {
    fn new(index: usize) -> Self;

    fn index(self) -> usize;

    #[inline(always)]
    fn next(self) -> Self {
        Self::new(self.index() + 1)
    }

    /// Those of a list with so many items.
    fn all(count: usize) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (0..count).map(Self::new)
    }

    fn enumerate<T>(list: &[T]) -> impl DoubleEndedIterator<Item = (Self, &T)> + Clone {
        list.iter().enumerate().map(|(index, item)| (Self::new(index), item))
    }
}

id! {
    /// A service's place in the settings, where the hops come first.
    ServiceId(u8)
}

impl ServiceId {
    /// The one that clients call: the outermost hop, or else the backend.
    pub const ENTRY: Self = Self(0);
}
