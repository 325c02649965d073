//! An agent's form as a row of questions, and what counts as an answer to each.

use std::collections::BTreeMap;

use remote_llm_client::Question;
use remote_llm_protocol::acp::{
    ElicitationAcceptAction, ElicitationAction, ElicitationContentValue as Value,
    ElicitationPropertySchema as Property, ElicitationSchema, EnumOption, MultiSelectItems,
};

/// A choice named `KEY` takes free text in its place if there is a field `KEY_custom`.
const OWN_ANSWER_SUFFIX: &str = "_custom";

pub struct Field {
    pub title: String,
    pub description: Option<String>,
    pub is_required: bool,
    pub kind: Kind,
    /// None, for an answer that is typed.
    pub choices: Vec<Choice>,
    /// What stands in a typed answer at the start.
    pub default: String,
    pub takes_own_answer: bool,
    name: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    One,
    Several(Bounds),
    Text(Bounds),
    Number(Bounds),
    Integer(Bounds),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Bounds {
    least: Option<f64>,
    most: Option<f64>,
}

pub struct Choice {
    pub title: String,
    pub description: Option<String>,
    pub is_default: bool,
    value: Value,
}

/// A checked answer to one field.
pub struct Answer {
    /// As the user would say it.
    pub shown: String,
    values: Vec<(String, Value)>,
}

/// A title that only repeats the question's message is left empty.
pub fn of(question: &Question) -> Vec<Field> {
    let mut fields = question.form().map(fields).unwrap_or_default();
    if let [only] = &mut fields[..]
        && only.title == question.request.message
    {
        only.title.clear();
    }
    fields
}

/// A field of a type that we do not know is left out.
fn fields(form: &ElicitationSchema) -> Vec<Field> {
    let required = form.required.as_deref().unwrap_or_default();
    let mut fields: Vec<Field> = Vec::new();
    for (name, property) in &form.properties {
        let Some(mut field) = Field::of(name, property) else { continue };
        field.is_required = required.contains(name);
        let owner = name.strip_suffix(OWN_ANSWER_SUFFIX);
        let owner = fields.iter_mut().find(|it| Some(&*it.name) == owner && !it.choices.is_empty());
        match owner {
            Some(owner) if matches!(field.kind, Kind::Text(_)) => owner.takes_own_answer = true,
            _ => fields.push(field),
        }
    }
    fields
}

pub fn accept(answers: impl IntoIterator<Item = Answer>) -> ElicitationAction {
    let content: BTreeMap<_, _> = answers.into_iter().flat_map(|answer| answer.values).collect();
    ElicitationAction::Accept(ElicitationAcceptAction::new().content(content))
}

impl Field {
    pub fn text(title: &str) -> Self {
        let kind = Kind::Text(Bounds::default());
        Self { is_required: true, ..Self::new(title, &None, &None, kind) }
    }

    /// `picked` counts the choices from 0. The error says what would do.
    pub fn answer(&self, picked: &[usize], typed: &str) -> Result<Answer, String> {
        let typed = typed.trim();
        if picked.is_empty() && typed.is_empty() {
            let skipped = Answer { shown: "no answer".to_owned(), values: Vec::new() };
            return if self.is_required { Err("this needs an answer".into()) } else { Ok(skipped) };
        }
        let picked: Vec<_> = picked.iter().map(|index| &self.choices[*index]).collect();
        let value = match self.kind {
            Kind::One => picked.first().map(|choice| choice.value.clone()),
            Kind::Several(bounds) => {
                let count = picked.len() + usize::from(!typed.is_empty());
                bounds.check(count as f64, "the number of choices")?;
                let names = picked.iter().filter_map(|choice| match &choice.value {
                    Value::String(name) => Some(name.clone()),
                    _ => None,
                });
                Some(Value::StringArray(names.collect()))
            }
            Kind::Text(bounds) => {
                bounds.check(typed.chars().count() as f64, "the number of characters")?;
                Some(Value::String(typed.to_owned()))
            }
            Kind::Number(bounds) => {
                let number = typed.parse().ok().filter(|number: &f64| number.is_finite());
                let number = number.ok_or("this needs a number, such as 2.5")?;
                bounds.check(number, "the number")?;
                Some(Value::Number(number))
            }
            Kind::Integer(bounds) => {
                let number: i64 = typed.parse().map_err(|_| "this needs a whole number")?;
                bounds.check(number as f64, "the number")?;
                Some(Value::Integer(number))
            }
        };
        let mut values = Vec::from_iter(value.map(|value| (self.name.clone(), value)));
        if self.takes_own_answer && !typed.is_empty() {
            values.push((self.name.clone() + OWN_ANSWER_SUFFIX, Value::String(typed.to_owned())));
        }
        let words = picked.iter().map(|choice| &*choice.title);
        let words: Vec<_> = words.chain((!typed.is_empty()).then_some(typed)).collect();
        Ok(Answer { shown: words.join(", "), values })
    }

    /// Reads a typed line, in which numbers stand for choices and nothing for the default.
    pub fn answer_line(&self, line: &str) -> Result<Answer, String> {
        if line.trim().is_empty() {
            return self.answer(&self.default_choices(), &self.default);
        }
        let index = |word: &str| word.parse::<usize>().ok()?.checked_sub(1);
        let words = line.split([',', ' ']).map(str::trim).filter(|word| !word.is_empty());
        let picked = words.map(|word| index(word).filter(|index| *index < self.choices.len()));
        match picked.collect::<Option<std::collections::BTreeSet<_>>>().map(Vec::from_iter) {
            Some(picked) if self.kind == Kind::One && picked.len() > 1 => Err("choose one".into()),
            Some(picked) => self.answer(&picked, ""),
            None if self.choices.is_empty() || self.takes_own_answer => self.answer(&[], line),
            None => Err(format!("answer with a number from 1 to {}", self.choices.len())),
        }
    }

    pub fn default_choices(&self) -> Vec<usize> {
        (0..self.choices.len()).filter(|index| self.choices[*index].is_default).collect()
    }

    fn new(name: &str, title: &Option<String>, description: &Option<String>, kind: Kind) -> Self {
        Self {
            title: title.clone().unwrap_or(name.to_owned()),
            description: description.clone(),
            is_required: false,
            kind,
            choices: Vec::new(),
            default: String::new(),
            takes_own_answer: false,
            name: name.to_owned(),
        }
    }

    fn of(name: &str, property: &Property) -> Option<Self> {
        Some(match property {
            Property::String(it) => {
                let plain = it.enum_values.as_deref().map(untitled).unwrap_or_default();
                let choices = choices(it.one_of.as_ref().unwrap_or(&plain), it.default.as_slice());
                let length = Bounds::of(it.min_length, it.max_length, f64::from);
                let kind = if choices.is_empty() { Kind::Text(length) } else { Kind::One };
                let default = it.default.clone().filter(|_| choices.is_empty()).unwrap_or_default();
                Self { choices, default, ..Self::new(name, &it.title, &it.description, kind) }
            }
            Property::Array(it) => {
                let options = match &it.items {
                    MultiSelectItems::String(items) => &untitled(&items.values),
                    MultiSelectItems::Titled(items) => &items.options,
                    _ => return None,
                };
                let choices = choices(options, it.default.as_deref().unwrap_or_default());
                let kind = Kind::Several(Bounds::of(it.min_items, it.max_items, |it| it as f64));
                let field = Self { choices, ..Self::new(name, &it.title, &it.description, kind) };
                (!field.choices.is_empty()).then_some(field)?
            }
            Property::Boolean(it) => {
                let choices = [("Yes", true), ("No", false)].map(|(title, value)| Choice {
                    title: title.to_owned(),
                    description: None,
                    is_default: it.default == Some(value),
                    value: Value::Boolean(value),
                });
                let field = Self::new(name, &it.title, &it.description, Kind::One);
                Self { choices: choices.into(), ..field }
            }
            Property::Number(it) => {
                let kind = Kind::Number(Bounds { least: it.minimum, most: it.maximum });
                let default = it.default.map(|it| it.to_string()).unwrap_or_default();
                Self { default, ..Self::new(name, &it.title, &it.description, kind) }
            }
            Property::Integer(it) => {
                let kind = Kind::Integer(Bounds::of(it.minimum, it.maximum, |it| it as f64));
                let default = it.default.map(|it| it.to_string()).unwrap_or_default();
                Self { default, ..Self::new(name, &it.title, &it.description, kind) }
            }
            _ => return None,
        })
    }
}

impl Bounds {
    fn of<T>(least: Option<T>, most: Option<T>, number: fn(T) -> f64) -> Self {
        Self { least: least.map(number), most: most.map(number) }
    }

    fn check(self, number: f64, what: &str) -> Result<(), String> {
        match (self.least, self.most) {
            (Some(least), _) if number < least => Err(format!("{what} must be at least {least}")),
            (_, Some(most)) if number > most => Err(format!("{what} must be at most {most}")),
            _ => Ok(()),
        }
    }
}

fn untitled(values: &[String]) -> Vec<EnumOption> {
    values.iter().map(|value| EnumOption::new(value, value)).collect()
}

fn choices(options: &[EnumOption], defaults: &[String]) -> Vec<Choice> {
    let choice = |option: &EnumOption| Choice {
        title: option.title.clone(),
        description: option.description.clone(),
        is_default: defaults.contains(&option.value),
        value: Value::String(option.value.clone()),
    };
    options.iter().map(choice).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_line_is_an_answer_of_the_fields_type_or_is_refused() {
        let one = json!({"type": "string", "enum": ["a", "b"]});
        let several = json!({"type": "array", "items": one, "maxItems": 1});
        let count = json!({"type": "integer", "minimum": 1, "default": 3});
        let custom = json!({"type": "string"});
        for (properties, line, expected) in [
            (json!({"x": one}), " 2\r", json!({"x": "b"})),
            (json!({"x": one}), "1,2", json!("choose one")),
            (json!({"x": one}), "3", json!("answer with a number from 1 to 2")),
            (json!({"x": one}), "", json!("this needs an answer")),
            (json!({"y": one}), "", json!({})),
            (json!({"y": one, "y_custom": custom}), "c", json!({"y_custom": "c"})),
            (json!({"x": several}), "2 2", json!({"x": ["b"]})),
            (json!({"x": several}), "1 2", json!("the number of choices must be at most 1")),
            (json!({"x": count}), "", json!({"x": 3})),
            (json!({"x": count}), "0", json!("the number must be at least 1")),
            (json!({"x": count}), "1.5", json!("this needs a whole number")),
            (json!({"x": {"type": "number"}}), "NaN", json!("this needs a number, such as 2.5")),
            (json!({"x": {"type": "boolean"}}), "2", json!({"x": false})),
            (json!({"x": custom}), "1", json!({"x": "1"})),
        ] {
            let form = json!({"type": "object", "properties": properties, "required": ["x"]});
            let [field] = &fields(&serde_json::from_value(form).unwrap())[..] else { panic!() };
            let outcome = field.answer_line(line).map(|it| json!(accept([it]))["content"].clone());
            assert_eq!(outcome.unwrap_or_else(|why| json!(why)), expected, "{properties} {line:?}");
        }
    }
}
