use serde_json::Value;

/// Replaces each string in `value`, at any depth. The names of fields stay.
pub fn replace_strings(value: &mut Value, change: &mut dyn FnMut(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_strings(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|item| replace_strings(item, change)),
        _ => {}
    }
}
