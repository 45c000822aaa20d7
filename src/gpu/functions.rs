//! Tables of a vendor's functions.

/// Declares `Api`, with a field for each function. One goes by its field's name, unless symbols are
/// listed: then the first that exists is used. Those after `optional` may be missing. A function is
/// typed as safe where references can state all that it needs.
macro_rules! vendor_functions {
    (
        $($name:ident $(= $($symbol:literal)|+)?: $type:ty,)*
        $(; optional $($maybe:ident: $maybe_type:ty,)*)?
    ) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: $type,)*
            $($(pub $maybe: Option<$maybe_type>,)*)?
        }

        impl Api {
            pub fn load(library: &crate::os::library::Library) -> Result<Self, String> {
                // SAFETY: each type is the one in the vendor's header; the test drivers, which are
                // compiled against that, check it.
                unsafe {
                    Ok(Self {
                        $($name: vendor_functions!(@find library $name $($($symbol)+)?)?,)*
                        $($($maybe: library.function(stringify!($maybe)).ok(),)*)?
                    })
                }
            }
        }
    };
    (@find $library:ident $name:ident) => {
        $library.function(stringify!($name))
    };
    (@find $library:ident $name:ident $first:literal $($other:literal)*) => {
        $library.function($first)$(.or_else(|_| $library.function($other)))*
    };
}

/// [`vendor_functions`], where all are unsafe and return a status.
macro_rules! status_functions {
    ($($name:ident($($argument:ty),*) $(= $($symbol:literal)|+)?;)*) => {
        vendor_functions! {
            $($name $(= $($symbol)|+)?: unsafe extern "C" fn($($argument),*) -> i32,)*
        }
    };
}
