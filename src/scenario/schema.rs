//! A JSON Schema of scenario files, for editors. It knows every key; the reader checks the values.

use super::form::{Form, Key};
use super::keys::SCENARIO;
use serde_json::{Map, Value, json};

/// The schema, in JSON Schema 2020-12.
pub fn schema() -> Value {
    let parameter = json!({ "type": "string", "pattern": "^\\$" });
    let placeholder = json!({ "type": "object", "required": ["placeholder"], "maxProperties": 1 });
    let mut definitions = Map::new();
    definitions.insert("indirect".into(), json!({ "anyOf": [parameter, placeholder] }));
    let mut schema = of_table(SCENARIO.keys(), &mut definitions);
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    schema["title"] = "Slackline scenario".into();
    schema["$defs"] = definitions.into();
    schema
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/$defs/{name}") })
}

/// A value of this `form`, or a parameter or a placeholder that stands for one.
fn of_value(form: Form, definitions: &mut Map<String, Value>) -> Value {
    let mut all = alternatives(form, definitions);
    all.push(reference("indirect"));
    json!({ "anyOf": all })
}

fn alternatives(form: Form, definitions: &mut Map<String, Value>) -> Vec<Value> {
    let alternative = match form {
        Form::Anything => json!({}),
        Form::Text => json!({ "type": "string" }),
        Form::Flag => json!({ "type": "boolean" }),
        Form::Number => json!({ "type": "number" }),
        Form::Duration | Form::Share | Form::Column => json!({ "type": ["number", "string"] }),
        Form::Words(words) => json!({ "enum": words }),
        Form::List(item) => json!({ "type": "array", "items": of_value(*item, definitions) }),
        Form::Names(entry) => {
            json!({ "type": "object", "additionalProperties": of_value(*entry, definitions) })
        }
        Form::Table(keys) => of_table(keys, definitions),
        Form::Items(item) => {
            return [alternatives(*item, definitions), alternatives(Form::List(item), definitions)]
                .concat();
        }
        Form::Kind(keys) => {
            let names: Vec<&str> = keys.iter().map(|key| key.name).collect();
            return vec![json!({ "enum": names }), of_table(keys, definitions)];
        }
        Form::Either(forms) => {
            return forms.iter().flat_map(|&form| alternatives(form, definitions)).collect();
        }
        Form::Defined(name, form) => {
            // The name is taken first, since the form may refer to itself.
            if !definitions.contains_key(name) {
                definitions.insert(name.into(), Value::Null);
                let value = of_value(form(), definitions);
                definitions.insert(name.into(), value);
            }
            reference(name)
        }
    };
    vec![alternative]
}

fn of_table(keys: &[Key], definitions: &mut Map<String, Value>) -> Value {
    let mut properties = Map::new();
    for key in keys {
        let mut property = of_value(key.form, definitions);
        property["description"] = description(key).into();
        if let Some(default) = key.default {
            let default: toml::Value = default.parse().expect("a default is TOML");
            property["default"] = json!(default);
        }
        properties.insert(key.name.into(), property);
    }
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

fn description(key: &Key) -> String {
    let spelling = match key.form {
        Form::Duration => " (seconds, or text such as \"250ms\")",
        Form::Share => " (from 0 to 1, or text such as \"99.9%\")",
        Form::Column => " (a heading, or a number from 1)",
        _ => "",
    };
    format!("{}{spelling}", key.meaning)
}
