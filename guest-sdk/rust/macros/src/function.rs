//! The attributes that export a plain function in a role. They only sort its parameters; what runs
//! is `batchbox_sdk::function`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::Parser;
use syn::{Error, Expr, FnArg, ItemFn, LitInt, Path, Result, Type};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Reader,
    Processor,
    Writer,
    Batchlet,
    Decider,
    Listener,
    CheckpointPolicy,
    Partitioner,
    Reducer,
}

#[derive(Default)]
struct Options {
    keep: bool,
    start: Option<Path>,
    finish: Option<Path>,
    state_version: Option<LitInt>,
    events: Option<Expr>,
}

impl Options {
    fn parse(role: Role, tokens: TokenStream) -> Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|option| {
            match (option.path.require_ident()?.to_string().as_str(), role) {
                ("keep", Role::Processor) => options.keep = true,
                ("start", Role::Writer) => options.start = Some(option.value()?.parse()?),
                ("finish", Role::Processor | Role::Writer) => options.finish = Some(option.value()?.parse()?),
                ("events", Role::Listener) => options.events = Some(option.value()?.parse()?),
                ("state_version", _) => options.state_version = Some(option.value()?.parse()?),
                _ => return Err(option.error("this role has no such option")),
            }
            Ok(())
        });
        parser.parse2(tokens)?;
        Ok(options)
    }
}

/// What a function asks for, told by the types of its parameters.
#[derive(Default)]
struct Parameters<'a> {
    item: Option<&'a Type>,
    settings: Option<&'a Type>,
    state: Option<&'a Type>,
    input: Option<&'a Type>,
    output: Option<&'a Type>,
    arguments: Vec<TokenStream>,
    /// What `start` and `finish` functions get.
    arguments_but_item: Vec<TokenStream>,
}

impl<'a> Parameters<'a> {
    fn of(role: Role, function: &'a ItemFn) -> Result<Self> {
        let is =
            |ty: &Type, name| matches!(ty, Type::Path(ty) if ty.path.segments.last().is_some_and(|s| s.ident == name));
        let takes_item = matches!(role, Role::Processor | Role::Writer);
        let mut found = Self::default();
        for parameter in &function.sig.inputs {
            let FnArg::Typed(typed) = parameter else {
                return Err(Error::new_spanned(parameter, "expected no `self`"));
            };
            let (slot, ty, argument, allowed) = match &*typed.ty {
                Type::Reference(to) if to.mutability.is_none() => {
                    (&mut found.settings, &*to.elem, quote!(the_settings), true)
                }
                Type::Reference(to) if is(&to.elem, "Input") => {
                    (&mut found.input, &*to.elem, quote!(the_input), !takes_item)
                }
                Type::Reference(to) if is(&to.elem, "Output") => {
                    (&mut found.output, &*to.elem, quote!(the_output), matches!(role, Role::Writer | Role::Batchlet))
                }
                Type::Reference(to) => (&mut found.state, &*to.elem, quote!(the_state), true),
                item => (&mut found.item, item, quote!(the_item), !matches!(role, Role::Reader | Role::Batchlet)),
            };
            if !allowed || slot.replace(ty).is_some() {
                let rule = "expected at most one each of: the role's own argument, `&Settings`, `&mut State`, \
                            `&mut Input` (not for processors and writers) and `&mut Output` (writers and batchlets)";
                return Err(Error::new_spanned(parameter, rule));
            }
            if matches!(*typed.ty, Type::Reference(_)) {
                found.arguments_but_item.push(argument.clone());
            }
            found.arguments.push(argument);
        }
        if takes_item && found.item.is_none() {
            return Err(Error::new_spanned(&function.sig, "expected a parameter that takes the item by value"));
        }
        Ok(found)
    }
}

pub fn export(role: Role, options: proc_macro::TokenStream, input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let function = syn::parse_macro_input!(input as ItemFn);
    let glue = glue(role, options.into(), &function).unwrap_or_else(Error::into_compile_error);
    let inline =
        (!function.attrs.iter().any(|attribute| attribute.path().is_ident("inline"))).then(|| quote!(#[inline]));
    quote!(#inline #function #glue).into()
}

fn glue(role: Role, options: TokenStream, function: &ItemFn) -> Result<TokenStream> {
    let Options { keep, start, finish, state_version, events } = Options::parse(role, options)?;
    let Parameters { settings, state, input, output, arguments, arguments_but_item, .. } =
        Parameters::of(role, function)?;
    let sdk = quote!(::batchbox_sdk::function);
    let name = &function.sig.ident;
    // The variables are named `the_…`, so that they hide no function named `input` or `state`.
    let call = quote!(#name(#(#arguments),*));
    let hook = |path: &Option<Path>| path.as_ref().map(|path| quote!(#path(#(#arguments_but_item),*)));
    let context = quote! {
        #sdk::Context { settings: the_settings, state: the_state, input: the_input, output: the_output }:
            &mut #sdk::Context<Self>
    };

    if role == Role::Listener && events.is_none() {
        return Err(Error::new_spanned(&function.sig, r#"expected #[listener(events = ["after-step", …])]"#));
    }
    let events = events.map_or(quote!([]), |events| quote!(#events));
    let as_status = quote!(#call.map(#sdk::ExitStatus::into_status));
    let control = |role: TokenStream, question: TokenStream, answer: TokenStream, body: TokenStream| {
        let implementation = quote! {
            impl #sdk::Control<#question, #answer> for Exported {
                const EVENTS: &'static [&'static str] = &#events;
                fn answer(#context, the_item: #question) -> ::batchbox_sdk::Result<#answer> {
                    #body
                }
            }
        };
        (quote!(#role: #sdk::Context<Exported>), implementation)
    };

    let (export, implementation) = match role {
        Role::Decider => control(
            quote!(decider),
            quote!(Vec<::batchbox_sdk::Outcome>),
            quote!(String),
            quote!(#call.map(String::from)),
        ),
        Role::Listener => control(quote!(listener), quote!(::batchbox_sdk::Event), quote!(Option<String>), as_status),
        Role::CheckpointPolicy => {
            control(quote!(checkpoint_policy), quote!(::batchbox_sdk::ChunkSoFar), quote!(u32), call)
        }
        Role::Partitioner => control(
            quote!(partitioner),
            quote!(u32),
            quote!(Vec<String>),
            quote!(#call?.iter().map(::batchbox_sdk::glue::save).collect()),
        ),
        Role::Reducer => {
            control(quote!(reducer), quote!(Vec<::batchbox_sdk::PartitionOutcome>), quote!(Option<String>), as_status)
        }
        Role::Reader => (
            quote!(reader: #sdk::Reading<Exported>),
            quote! {
                impl #sdk::Reader for Exported {
                    fn next(#context, the_items: &mut ::batchbox_sdk::Chunk) -> ::batchbox_sdk::Result<bool> {
                        #sdk::push_read(#call, the_items)
                    }
                }
            },
        ),
        Role::Processor => {
            let last = hook(&finish).unwrap_or(quote!(false));
            (
                quote!(processor: #sdk::Context<Exported>),
                quote! {
                    impl #sdk::Processor for Exported {
                        fn process(#context, the_items: &::batchbox_sdk::Chunk)
                            -> ::batchbox_sdk::Result<::batchbox_sdk::Processed>
                        {
                            let the_settings = &*the_settings;
                            #sdk::process(the_items, #keep, |the_item| #call)
                        }
                        fn finish(#context) -> ::batchbox_sdk::Result<::batchbox_sdk::Chunk> {
                            #sdk::last_items(#last)
                        }
                    }
                },
            )
        }
        Role::Writer => {
            let [start, finish] = [start, finish].map(|path| hook(&path).unwrap_or(quote!(Ok(()))));
            (
                quote!(writer: #sdk::Writing<Exported>),
                quote! {
                    impl #sdk::Writer for Exported {
                        fn start(#context) -> ::batchbox_sdk::Result<()> {
                            #start
                        }
                        fn write(#context, the_items: &::batchbox_sdk::Chunk)
                            -> ::batchbox_sdk::Result<Vec<::batchbox_sdk::Failure>>
                        {
                            #sdk::write(the_items, the_output, |the_item, the_output| #call)
                        }
                        fn finish(#context) -> ::batchbox_sdk::Result<()> {
                            #finish
                        }
                    }
                },
            )
        }
        Role::Batchlet => (
            quote!(batchlet: #sdk::Context<Exported>),
            quote! {
                impl #sdk::Batchlet for Exported {
                    fn run(#context) -> ::batchbox_sdk::Result<Option<String>> {
                        #as_status
                    }
                }
            },
        ),
    };

    let needs = [input.map(|_| "input"), output.map(|_| "output")].into_iter().flatten();
    let settings = settings.map_or(quote!(::batchbox_sdk::NoSettings), |ty| quote!(#ty));
    let state = state.map_or(quote!(()), |ty| quote!(#ty));
    let state_version = state_version.map_or(quote!(1), |number| quote!(#number));
    Ok(quote! {
        #[allow(unused_variables)]
        const _: () = {
            struct Exported;
            impl #sdk::Function for Exported {
                type Settings = #settings;
                type State = #state;
                const STATE_VERSION: u32 = #state_version;
                const NEEDS: &'static [&'static str] = &[#(#needs),*];
            }
            #implementation
            ::batchbox_sdk::export!(#export);
        };
    })
}
