//! Calls every function in the headers with valid arguments, and then with NULL in each pointer argument.
//!
//! The calls are derived from the declarations. A parameter that the tables do not cover fails the test.

use crate::declarations::{Declaration, Headers};
use crate::support::{self, LIBRARY_DIR, root};

/// A valid argument, from fixtures.h. The first row that matches counts, and `*` alone matches anything.
/// Outputs, options and numbers that can be 1 need no row.
const VALID: &[(&str, &str, &str, &str)] = &[
    // (function, type, name, argument)
    ("tenport_context_copy", "*", "tensor", "on_device()"),
    ("tenport_tensor_download", "*", "tensor", "on_device()"),
    ("tenport_tensor_download_into", "*", "tensor", "on_device()"),
    ("tenport_tensor_transfer_to", "*", "tensor", "on_device()"),
    ("tenport_tensor_wait_buffer", "*", "tensor", "on_device()"),
    ("tenport_context_set_pjrt_dtypes", "*", "context", "pjrt_context()"),
    ("tenport_mesh_tensor_download", "*", "tensor", "on_devices()"),
    ("tenport_context_pjrt_view", "*", "context", "pjrt_context()"),
    ("tenport_context_create_pjrt", "*", "path", "plugin_path()"),
    ("tenport_checkpoint_get_mesh", "*", "name", "\"mesh\""),
    ("tenport_tensorbin_open", "*", "path", "\"tests/data/tensorbins/scalar.tensorbin\""),
    ("tenport_hooks_replay", "*", "path", "\"tests/data/dumps/release1.0\""),
    ("*", "char *", "golden", "a_dump"),
    ("*", "char *", "actual", "a_dump"),
    ("*", "tenport_diff_t *", "*", "diff()"),
    ("tenport_diff_op", "*", "list", "TENPORT_DIFF_OPS"),
    ("*", "tenport_tensorbin_t *", "contents", "tensorbin()"),
    ("tenport_event_wait", "*", "event", "tenport_tensor_ready(tensor())"),
    ("tenport_hooks_unsubscribe", "*", "hooks", "subscribed_hooks()"),
    ("tenport_tensor_slice", "*", "start", "0"),
    ("tenport_tensor_quantize", "*", "dtype", "TENPORT_INT8"),
    ("tenport_desc_parse_layout", "*", "tag", "\"aBc8b\""),
    ("tenport_desc_print_layout", "*", "notation", "\"xla\""),
    ("tenport_desc_set_xla_layout", "*", "minor_to_major", "(int64_t[]){2, 1, 0}"),
    ("tenport_desc_set_xla_layout", "*", "tile_ranks", "(size_t[]){1}"),
    ("*", "*", "expected_mesh", "NULL"),
    ("*", "tenport_program_t *", "*", "program()"),
    ("*", "tenport_executor_t *", "*", "&(tenport_executor_t)TENPORT_INIT(tenport_executor_t)"),
    ("*", "tenport_tensor_t *", "*", "tensor()"),
    ("*", "tenport_tensor_t *const *", "*", "(tenport_tensor_t *[]){tensor()}"),
    ("*", "tenport_mesh_t *", "*", "mesh()"),
    ("*", "tenport_mesh_tensor_t *", "*", "mesh_tensor()"),
    ("*", "tenport_checkpoint_t *", "*", "checkpoint()"),
    ("*", "tenport_context_t *", "*", "context()"),
    ("*", "tenport_event_t *", "*", "event()"),
    ("*", "tenport_hooks_t *", "*", "hooks()"),
    ("*", "tenport_op_t *", "*", "op"),
    ("*", "tenport_operand_t *", "*", "tenport_op_info(op)->inputs"),
    ("*", "tenport_op_info_t *", "*", "tenport_op_info(op)"),
    ("*", "tenport_operand_provider_t *", "*", "&provider"),
    ("*", "tenport_backend_t *", "*", "&backend"),
    ("*", "tenport_desc_t *", "*", "desc()"),
    ("*", "tenport_conv_layer_t *", "*", "&a_layer"),
    ("*", "tenport_conv_config_t *", "*", "&(tenport_conv_config_t)TENPORT_INIT(tenport_conv_config_t)"),
    ("*", "tenport_chip_t *", "*", "&(tenport_chip_t){sizeof(tenport_chip_t), .arch = TENPORT_CHIP_WORMHOLE}"),
    (
        "*",
        "tenport_batch_norm_t *",
        "*",
        "&(tenport_batch_norm_t){sizeof(tenport_batch_norm_t), .mean = tensor(), .variance = tensor()}",
    ),
    ("*", "tenport_placement_t *", "*", "replicated"),
    ("*", "tenport_checkpoint_entry_t *", "*", "&(tenport_checkpoint_entry_t){\"x\", tensor(), NULL}"),
    ("*", "tenport_checkpoint_metadata_t *", "*", "&(tenport_checkpoint_metadata_t){\"key\", \"value\"}"),
    ("*", "tenport_pjrt_option_t *", "*", "&(tenport_pjrt_option_t){.name = \"cpu_device_count\", .int_value = 1}"),
    ("*", "DLTensor *", "*", "&versioned()->dl_tensor"),
    ("*", "DLManagedTensorVersioned *", "*", "versioned()"),
    ("*", "DLManagedTensor *", "*", "legacy()"),
    ("*", "tenport_destructor_t", "*", "ignore"),
    ("*", "tenport_event_callback_t", "*", "on_event"),
    ("*", "tenport_op_callback_t", "*", "on_op"),
    ("*", "tenport_layout_policy_t", "*", "keep_layout"),
    ("*", "tenport_named_layout_policy_t", "*", "NULL"),
    ("*", "tenport_allocator_t", "*", "refuse_to_allocate"),
    ("*", "tenport_dtype_t *", "dtypes", "&TENPORT_FLOAT32"),
    ("*", "tenport_dtype_t", "*", "TENPORT_FLOAT32"),
    ("*", "tenport_device_t", "*", "(tenport_device_t){kDLCUDA, 0}"),
    ("*", "tenport_status_t", "*", "TENPORT_OK"),
    ("*", "char *", "name", "\"float32\""),
    ("*", "char *", "path", "saved_path()"),
    ("*", "char *", "folder", "getenv(\"TENPORT_TEST_TMPDIR\")"),
    ("*", "char *", "buffer", "memory()"),
    ("*", "char *", "*", "\"text\""),
    ("*", "void *", "api", "tenport_context_pjrt_api(pjrt_context())"),
    ("*", "void *", "client", "tenport_context_pjrt_client(pjrt_context())"),
    ("*", "void *", "*", "memory()"),
    ("*", "int64_t *", "coordinate", "memory()"),
    ("*", "int64_t *", "*", "ones"),
    ("*", "int32_t *", "*", "(int32_t[]){0, 1, 2}"),
    ("*", "*", "rank", "RANK"),
    ("*", "*", "global_rank", "RANK"),
    ("*", "*", "size", "MEMORY_SIZE"),
    ("*", "*", "source_size", "MEMORY_SIZE"),
    ("*", "*", "id", "subscription_id()"),
    ("*", "*", "device_id", "0"),
    ("*", "*", "index", "0"),
];

/// Where the header allows NULL: (function, name). Everywhere else it is an invalid argument.
const OPTIONAL: &[(&str, &str)] = &[
    ("*", "user_data"),
    ("*", "destructor"),
    ("*", "placements"),
    ("*", "message"),
    ("*", "out_id"),
    ("*", "out_ready"),
    ("*", "config"),
    ("*", "expected_mesh"),
    ("*", "out_pad_value"),
    ("tenport_threads_set_executor", "executor"),
    ("tenport_conv_plan_weights", "out_shape"),
    ("tenport_conv_plan_bias", "out_shape"),
    ("tenport_tensor_scale", "scale"),
    ("tenport_desc_print_layout", "notation"),
    ("tenport_mesh_create", "device_ids"),
    ("tenport_tensor_fold_batch_norm", "bias"),
    ("tenport_mesh_tensor_create", "global_shape"),
    ("tenport_dlpack_fill", "out_flags"),
    ("tenport_tensor_view_on_stream", "stream"),
    ("tenport_tensor_record_stream", "stream"),
    ("tenport_hooks_subscribe_dump", "filter"),
    ("tenport_hooks_announce", "provider"),
    ("*", "policy"),
    ("tenport_context_wrap_buffer", "ready"),
    ("tenport_context_upload", "out_host_done"),
];

/// Getters that give something for a NULL argument.
const NOT_ZERO: &[&str] = &["tenport_env_set_stream", "tenport_env_set_allocator"];

fn matches(pattern: &str, text: &str) -> bool {
    pattern == "*" || pattern == text
}

struct Call<'a> {
    headers: &'a Headers,
    function: &'a Declaration,
}

impl Call<'_> {
    fn is_pointer(&self, parameter: &Declaration) -> bool {
        let typedef = self.headers.typedefs.iter().find(|each| each.name == parameter.base && each.base != each.name);
        parameter.base.ends_with('*')
            || parameter.parameters.is_some()
            || typedef.is_some_and(|each| self.is_pointer(each))
    }

    /// The struct that the parameter points at, if it starts with `struct_size`.
    fn growable<'a>(&self, parameter: &'a Declaration) -> Option<&'a str> {
        let target = parameter.base.trim_start_matches("const ").strip_suffix(" *")?;
        self.headers
            .structs
            .iter()
            .any(|(name, fields)| name == target && fields[0].name == "struct_size")
            .then_some(target)
    }

    fn is_options(&self, parameter: &Declaration) -> bool {
        parameter.name != "out" && self.growable(parameter).is_some_and(|name| name.ends_with("_options_t"))
    }

    /// A statement that declares a valid argument under the parameter's own name.
    fn declare(&self, parameter: &Declaration) -> String {
        let (function, Declaration { name, base, .. }) = (&self.function.name, parameter);
        let listed = VALID.iter().find(|(for_function, for_type, for_name, _)| {
            matches(for_function, function)
                && matches(for_type, base.trim_start_matches("const "))
                && matches(for_name, name)
        });
        let is_output = name == "out" || name.starts_with("out_");
        let value = match (self.growable(parameter), listed) {
            (Some(target), _) if is_output || self.is_options(parameter) => {
                format!("&({target})TENPORT_INIT({target})")
            }
            _ if is_output => "stale_output()".into(),
            (_, Some((.., value))) => (*value).into(),
            _ if !self.is_pointer(parameter) => "1".into(),
            _ => panic!("{function}: add a valid `{base} {name}` to VALID"),
        };
        format!("{base} given_{name} = {value};\n")
    }

    /// The body of a C function that makes the call with one parameter NULL, or none.
    fn body(&self, null: Option<&Declaration>) -> String {
        let (function, result) = (&*self.function.name, &self.function.base);
        let parameters = self.function.parameters.as_ref().unwrap();
        // NULL placements are per-device, and then there is no global shape.
        let is_null = |name: &str| {
            null.is_some_and(|null| null.name == name || (&*null.name, name) == ("placements", "global_shape"))
        };
        let given = || parameters.iter().filter(|each| !is_null(&each.name));
        let arguments = parameters
            .iter()
            .map(|each| if is_null(&each.name) { "NULL".into() } else { format!("given_{}", each.name) });
        let call = format!("{function}({})", arguments.collect::<Vec<_>>().join(", "));
        let required = null.filter(|null| {
            let listed =
                OPTIONAL.iter().any(|(for_function, name)| matches(for_function, function) && *name == null.name);
            !listed && !self.is_options(null)
        });
        let check = match required {
            Some(null) if result == "tenport_status_t" => {
                let handles = given().filter(|each| each.name.starts_with("out") && each.base.ends_with("**"));
                let cleared: String = handles.map(|each| format!("CHECK(*given_{} == NULL);\n", each.name)).collect();
                format!("FAILS({call}, TENPORT_INVALID_ARGUMENT, \"{}\");\n{cleared}", null.name)
            }
            None if function == "tenport_context_create_cuda" => {
                format!("tenport_status_t status = {call};\nCHECK(!status || status == TENPORT_UNSUPPORTED);\n")
            }
            None if result == "tenport_status_t" => format!("OK({call});\n"),
            Some(_) if result != "void" && !NOT_ZERO.contains(&function) => format!("IS_ZERO({result}, {call});\n"),
            _ => format!("(void){call};\n"),
        };
        given().map(|parameter| self.declare(parameter)).collect::<String>() + &check
    }
}

#[test]
fn every_function_survives_null_in_each_pointer_argument() {
    let headers = Headers::read(&root().join("include"));
    let (mut cases, mut main, mut count) = (String::new(), String::new(), 0);
    for function in &headers.functions {
        let call = Call { headers: &headers, function };
        let pointers = function.parameters.iter().flatten().filter(|parameter| call.is_pointer(parameter));
        for null in [None].into_iter().chain(pointers.map(Some)) {
            count += 1;
            cases += &format!("static void case{count}(void) {{\n{}}}\n", call.body(null));
            let label = null.map_or("valid arguments".into(), |null| format!("{} = NULL", null.name));
            main += &format!("run(case{count}, \"{} with {label}\");\n", function.name);
        }
    }
    let source = LIBRARY_DIR.join("null_arguments.c");
    let text = format!("#include \"tests/abi/fixtures.h\"\n{cases}int main(void) {{\n{main}return finish();\n}}\n");
    std::fs::write(&source, text).unwrap();
    let program = support::build("null_arguments", &[source.to_str().unwrap()], &["-I.", "-O0"]);
    assert_eq!(support::run(&mut support::program(&program)), format!("{count} calls\n"));
    println!("{} functions, {} calls with NULL", headers.functions.len(), count - headers.functions.len());
}
