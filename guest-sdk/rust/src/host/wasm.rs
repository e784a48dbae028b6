//! The host, as a component sees it: bindings for `wit/`.

#[path = "exports.rs"]
mod exports;

wit_bindgen::generate!({ path: "../../wit", world: "capabilities", with: { "batchbox:plugin/types@1.0.0": batchbox_items } });

pub use batchbox::plugin::files::{Input as InputFile, Output as OutputFile, input_count, open_input, open_output};
pub use batchbox::plugin::log::{Level, write as log};
pub use batchbox::plugin::step::{Partition, effect_key, publish, save, stop_requested, this_partition};
pub use batchbox::plugin::{commands, http, queue, secrets, sql};
pub use runtime::batchbox::plugin::runtime::set_current_item;

mod runtime {
    wit_bindgen::generate!({ path: "../../wit", world: "runtime-imports" });
}

macro_rules! role {
    ($module:ident, $world:tt, $export:tt, $name:ident, $path:tt) => {
        pub mod $module {
            wit_bindgen::generate!({
                path: "../../wit",
                world: $world,
                pub_export_macro: true,
                export_macro_name: $export,
                default_bindings_module: $path,
                with: {
                    "batchbox:plugin/types@1.0.0": batchbox_items,
                    "batchbox:plugin/files@1.0.0": crate::host::batchbox::plugin::files,
                    "batchbox:plugin/commands@1.0.0": crate::host::batchbox::plugin::commands,
                    "batchbox:plugin/http@1.0.0": crate::host::batchbox::plugin::http,
                    "batchbox:plugin/queue@1.0.0": crate::host::batchbox::plugin::queue,
                    "batchbox:plugin/secrets@1.0.0": crate::host::batchbox::plugin::secrets,
                    "batchbox:plugin/log@1.0.0": crate::host::batchbox::plugin::log,
                    "batchbox:plugin/sql@1.0.0": crate::host::batchbox::plugin::sql,
                    "batchbox:plugin/step@1.0.0": crate::host::batchbox::plugin::step,
                },
            });
            pub use exports::batchbox::plugin::$module::Guest;
            pub use $name as export;
        }
    };
}

role!(reader, "reader-plugin", "export_reader", export_reader, "::batchbox_sdk::host::reader");
role!(processor, "processor-plugin", "export_processor", export_processor, "::batchbox_sdk::host::processor");
role!(writer, "writer-plugin", "export_writer", export_writer, "::batchbox_sdk::host::writer");
role!(batchlet, "batchlet-plugin", "export_batchlet", export_batchlet, "::batchbox_sdk::host::batchlet");
role!(splitter, "splitter-plugin", "export_splitter", export_splitter, "::batchbox_sdk::host::splitter");
role!(joiner, "joiner-plugin", "export_joiner", export_joiner, "::batchbox_sdk::host::joiner");
role!(decider, "decider-plugin", "export_decider", export_decider, "::batchbox_sdk::host::decider");
role!(listener, "listener-plugin", "export_listener", export_listener, "::batchbox_sdk::host::listener");
role!(
    checkpoint_policy,
    "checkpoint-policy-plugin",
    "export_checkpoint_policy",
    export_checkpoint_policy,
    "::batchbox_sdk::host::checkpoint_policy"
);
role!(partitioner, "partitioner-plugin", "export_partitioner", export_partitioner, "::batchbox_sdk::host::partitioner");
role!(reducer, "reducer-plugin", "export_reducer", export_reducer, "::batchbox_sdk::host::reducer");

#[doc(hidden)]
#[macro_export]
macro_rules! export_role {
    ($role:ident, $exported:ident) => {
        $crate::host::$role::export!($exported);
    };
}
