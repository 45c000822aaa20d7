//! Tables of a vendor's functions.

/// Declares a struct with a field for each function. One goes by its field's name, unless symbols
/// are listed: then the first that exists is used. Those after `optional` may be missing. A function
/// is typed as safe where references can state all that it needs.
macro_rules! vendor_functions {
    (
        $table:ident:
        $($name:ident $(= $($symbol:literal)|+)?: $type:ty,)*
        $(; optional $($maybe:ident $(= $($alias:literal)|+)?: $maybe_type:ty,)*)?
    ) => {
        #[allow(non_snake_case)]
        pub struct $table {
            $(pub $name: $type,)*
            $($(pub $maybe: Option<$maybe_type>,)*)?
        }

        impl $table {
            pub fn load(library: &crate::os::library::Library) -> crate::gpu::Result<Self> {
                // SAFETY: each type is the one in the vendor's header; the test drivers, which are
                // compiled against that, check it.
                unsafe {
                    Ok(Self {
                        $($name: vendor_functions!(@find library $name $($($symbol)+)?)
                            .map_err(crate::gpu::Failure::unavailable)?,)*
                        $($($maybe: vendor_functions!(@find library $maybe $($($alias)+)?).ok(),)*)?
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

/// `vendor_functions`, where all that are not optional are unsafe and return a status.
macro_rules! status_functions {
    (
        $table:ident:
        $($name:ident($($argument:ty),*) $(= $($symbol:literal)|+)?;)*
        $({ $($optional:tt)* })?
    ) => {
        vendor_functions! {
            $table:
            $($name $(= $($symbol)|+)?: unsafe extern "C" fn($($argument),*) -> i32,)*
            $(; $($optional)*)?
        }
    };
}

/// Calls a function of `self.table`, and names it if it fails.
macro_rules! checked_call {
    ($self:ident.$name:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: handles are vouched for where they enter (`Handle::new`) or came from the vendor,
        // and every other pointer is to a local of the type that the table gives.
        $crate::gpu::failure::check(stringify!($name), unsafe {
            ($self.table.$name)($($argument),*)
        })
    };
}
