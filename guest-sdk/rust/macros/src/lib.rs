//! The attributes and derives of `batchbox-sdk`, which re-exports them.

mod function;
mod item;

use proc_macro::TokenStream;
use quote::quote;
use syn::parse_macro_input;

use function::Role;

/// Makes a struct an item: each field is a column of the same name.
///
/// - `#[item(rename = "Booking date")]` gives the column another name.
/// - `#[item(optional)]` lets the input lack the column; the field then has its default.
#[proc_macro_derive(Item, attributes(item))]
pub fn item(input: TokenStream) -> TokenStream {
    item::derive(&parse_macro_input!(input)).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Makes a struct a plugin's settings. Its keys are in kebab case, unknown ones are errors, and its
/// doc comments become the schema's descriptions. Serde's field attributes apply.
#[proc_macro_attribute]
pub fn settings(_: TokenStream, input: TokenStream) -> TokenStream {
    let input = proc_macro2::TokenStream::from(input);
    quote! {
        #[derive(::batchbox_sdk::serde::Deserialize, ::batchbox_sdk::schemars::JsonSchema)]
        #[serde(crate = "::batchbox_sdk::serde", rename_all = "kebab-case", deny_unknown_fields)]
        #[schemars(crate = "::batchbox_sdk::schemars")]
        #input
    }
    .into()
}

/// Derives what saved state needs: `Default`, `Serialize` and `Deserialize`.
#[proc_macro_attribute]
pub fn state(_: TokenStream, input: TokenStream) -> TokenStream {
    let input = proc_macro2::TokenStream::from(input);
    quote! {
        #[derive(Default, ::batchbox_sdk::serde::Serialize, ::batchbox_sdk::serde::Deserialize)]
        #[serde(crate = "::batchbox_sdk::serde")]
        #input
    }
    .into()
}

/// Exports a function that returns the next item, or `None` at the end, as a reader.
///
/// Option: `state_version = 2`.
#[proc_macro_attribute]
pub fn reader(options: TokenStream, input: TokenStream) -> TokenStream {
    function::export(Role::Reader, options, input)
}

/// Exports a function on one item as a processor. It returns an item, an `Option` or a `Vec` of
/// items, or a `bool` to filter; any of them may be in a `Result`.
///
/// Options: `keep` passes on the fields that the output doesn't name, `finish = FUNCTION` returns
/// last items, and `state_version = 2`.
#[proc_macro_attribute]
pub fn processor(options: TokenStream, input: TokenStream) -> TokenStream {
    function::export(Role::Processor, options, input)
}

/// Exports a function on one item, which returns `Result<()>`, as a writer.
///
/// Options: `start = FUNCTION` writes a header, `finish = FUNCTION` a trailer, and `state_version = 2`.
#[proc_macro_attribute]
pub fn writer(options: TokenStream, input: TokenStream) -> TokenStream {
    function::export(Role::Writer, options, input)
}

/// Exports a function as a batchlet. It returns `Result<()>`, or the exit status in a `Result`.
#[proc_macro_attribute]
pub fn batchlet(options: TokenStream, input: TokenStream) -> TokenStream {
    function::export(Role::Batchlet, options, input)
}

/// Exports a function from `Vec<Outcome>` to an exit status, in a `Result`, as a decider.
#[proc_macro_attribute]
pub fn decider(options: TokenStream, input: TokenStream) -> TokenStream {
    function::export(Role::Decider, options, input)
}

/// Exports a function on an `Event` as a listener. It returns `Result<()>`, or an exit status or an
/// `Option` of one in a `Result`.
///
/// Required option: `events = ["after-step", "skip"]`.
#[proc_macro_attribute]
pub fn listener(options: TokenStream, input: TokenStream) -> TokenStream {
    function::export(Role::Listener, options, input)
}

/// Exports a function from `ChunkSoFar` to `Result<u32>`, the records to go on for, as a checkpoint policy.
#[proc_macro_attribute]
pub fn checkpoint_policy(options: TokenStream, input: TokenStream) -> TokenStream {
    function::export(Role::CheckpointPolicy, options, input)
}

/// Exports a function that returns `Result<Vec<T>>`, a serialisable struct for each partition, as a
/// partitioner. It may take the number of threads, as a `u32`.
#[proc_macro_attribute]
pub fn partitioner(options: TokenStream, input: TokenStream) -> TokenStream {
    function::export(Role::Partitioner, options, input)
}

/// Exports a function on `Vec<PartitionOutcome>` as a reducer. It returns what a listener does.
#[proc_macro_attribute]
pub fn reducer(options: TokenStream, input: TokenStream) -> TokenStream {
    function::export(Role::Reducer, options, input)
}
