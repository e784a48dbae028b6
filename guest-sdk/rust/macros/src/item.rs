//! `#[derive(Item)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, Field, LitStr, Result, parse_quote};

struct Column<'a> {
    field: &'a Field,
    name: String,
    optional: bool,
}

impl<'a> Column<'a> {
    fn of(field: &'a Field) -> Result<Self> {
        let ident = field.ident.as_ref().ok_or_else(|| Error::new_spanned(field, "an item's fields have names"))?;
        let mut column = Self { field, name: ident.unraw().to_string(), optional: false };
        for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("item")) {
            attribute.parse_nested_meta(|option| {
                if option.path.is_ident("rename") {
                    column.name = option.value()?.parse::<LitStr>()?.value();
                } else if option.path.is_ident("optional") {
                    column.optional = true;
                } else {
                    return Err(option.error("expected `rename` or `optional`"));
                }
                Ok(())
            })?;
        }
        Ok(column)
    }
}

pub fn derive(input: &DeriveInput) -> Result<TokenStream> {
    let Data::Struct(data) = &input.data else { return Err(Error::new_spanned(input, "an item is a struct")) };
    let columns = data.fields.iter().map(Column::of).collect::<Result<Vec<_>>>()?;
    let (item, generics, count) = (&input.ident, &input.generics, columns.len());
    // An item that borrows its text does so from the chunk.
    let chunk = generics.lifetimes().next().map_or(parse_quote!('chunk), |first| first.lifetime.clone());

    let idents: Vec<_> = columns.iter().map(|column| &column.field.ident).collect();
    let types = columns.iter().map(|column| &column.field.ty);
    let names: Vec<_> = columns.iter().map(|column| &column.name).collect();
    let optional = columns.iter().map(|column| column.optional);
    let indexes = 0..count;
    let reads = columns.iter().enumerate().map(|(index, column)| {
        let absent = if column.optional { quote!(Default::default()) } else { quote!(unreachable!()) };
        quote!(match columns[#index] { Some(column) => ::batchbox_sdk::Field::get(column, row)?, None => #absent })
    });

    Ok(quote! {
        impl<#chunk> ::batchbox_sdk::Item<#chunk> for #item #generics {
            type Columns = [Option<&#chunk ::batchbox_sdk::Column>; #count];

            fn find(chunk: &#chunk ::batchbox_sdk::Chunk) -> ::batchbox_sdk::Result<Self::Columns> {
                Ok([#(chunk.column(#names, #optional)?),*])
            }

            #[inline(always)]
            fn get(columns: &Self::Columns, row: usize) -> ::batchbox_sdk::Result<Self> {
                Ok(Self { #(#idents: #reads),* })
            }

            fn columns(capacity: usize) -> Vec<::batchbox_sdk::Column> {
                vec![#(::batchbox_sdk::Column::new(#names, <#types as ::batchbox_sdk::Field>::TYPE, capacity)),*]
            }

            #[inline(always)]
            fn push(&self, columns: &mut [::batchbox_sdk::Column]) {
                #(columns[#indexes].push(::batchbox_sdk::Field::value(&self.#idents));)*
            }
        }
    })
}
