//! JSON that is parsed only as deep as it is looked at, and written back with the rest untouched.
//!
//! A provider must read the same members as we do. Some take `file_data` for `fileData`, some
//! ignore case, and they differ on which of two equal names wins. So names are compared without
//! case and underscores, and an object that has one twice is an error.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

const MAX_MEMBERS: usize = 64;
const MAX_ELEMENTS: usize = 50_000;
/// Of all objects in a list. A member takes far more memory than its bytes.
pub(super) const MAX_LIST_MEMBERS: usize = 400_000;

/// The bulk of a request. These are split in the first pass, which spares them a second.
const CONVERSATIONS: [&str; 3] = ["input", "messages", "contents"];

#[derive(Default)]
pub(super) struct Object<'a>(Vec<(Name<'a>, Member<'a>)>);

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Member<'a> {
    Raw(&'a RawValue),
    Object(Object<'a>),
    List(Vec<Object<'a>>),
    Value(serde_json::Value),
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

pub(super) fn same_name(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}

pub(super) fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|listed| same_name(listed, name))
}

impl<'a> Object<'a> {
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        let mut deserializer = serde_json::Deserializer::from_str(text);
        let object = Members { outermost: true }.deserialize(&mut deserializer)?;
        deserializer.end().map(|()| object)
    }

    /// A member that is `null` counts as absent, here and in the other lookups.
    pub fn get(&self, name: &str) -> Option<&Member<'a>> {
        self.members().find(|(key, _)| same_name(key, name)).map(|(_, member)| member)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Member<'a>> {
        let found = self.0.iter_mut().find(|(key, _)| same_name(&key.0, name));
        found.map(|(_, member)| member).filter(|member| member.raw() != "null")
    }

    pub fn members(&self) -> impl Iterator<Item = (&str, &Member<'a>)> {
        let members = self.0.iter().map(|(key, member)| (&*key.0, member));
        members.filter(|(_, member)| member.raw() != "null")
    }

    pub fn text(&self, name: &str) -> Option<Cow<'a, str>> {
        serde_json::from_str::<Name>(self.get(name)?.raw()).ok().map(|text| text.0)
    }

    pub fn set(&mut self, name: &'static str, value: impl Into<serde_json::Value>) {
        self.retain(|key| !same_name(key, name));
        self.0.push((Name(name.into()), Member::Value(value.into())));
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.0.retain(|(key, _)| keep(&key.0));
    }

    /// Also drops the members that are `null`, without asking.
    pub fn retain_set(&mut self, mut keep: impl FnMut(&str, &Member<'a>) -> bool) {
        self.0.retain(|(key, member)| member.raw() != "null" && keep(&key.0, member));
    }
}

impl<'a> Member<'a> {
    /// Its JSON text, or nothing once it has been opened or replaced.
    pub fn raw(&self) -> &'a str {
        match self {
            Self::Raw(raw) => raw.get(),
            _ => "",
        }
    }

    /// The object that this is, or the objects that it lists. A scalar has none.
    pub fn objects(&self) -> serde_json::Result<Vec<Object<'a>>> {
        Ok(match self.parsed()? {
            Some(Self::Object(object)) => vec![object],
            Some(Self::List(list)) => list,
            _ => Vec::new(),
        })
    }

    /// Like [`Self::objects`], but changes to the objects are kept.
    pub fn open(&mut self) -> serde_json::Result<&mut [Object<'a>]> {
        if let Some(parsed) = self.parsed()? {
            *self = parsed;
        }
        Ok(match self {
            Self::Object(object) => std::slice::from_mut(object),
            Self::List(list) => list,
            Self::Raw(_) | Self::Value(_) => &mut [],
        })
    }

    /// Drops the objects that `keep` rejects, and says whether that took the last one.
    pub fn retain(
        &mut self,
        keep: impl FnMut(&mut Object<'a>) -> bool,
    ) -> serde_json::Result<bool> {
        self.open()?;
        if let Self::Object(object) = self {
            *self = Self::List(vec![std::mem::take(object)]);
        }
        let Self::List(list) = self else { return Err(de::Error::custom("expected a list")) };
        let had_any = !list.is_empty();
        list.retain_mut(keep);
        Ok(had_any && list.is_empty())
    }

    fn parsed(&self) -> serde_json::Result<Option<Self>> {
        let raw = self.raw();
        raw.starts_with(['{', '[']).then(|| serde_json::from_str(raw)).transpose()
    }
}

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, member)| (&key.0, member)))
    }
}

#[derive(Clone, Copy)]
struct Members {
    outermost: bool,
}

impl<'a> DeserializeSeed<'a> for Members {
    type Value = Object<'a>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Object<'a>, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'a> Visitor<'a> for Members {
    type Value = Object<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Object<'a>, A::Error> {
        let mut members: Vec<(Name, Member)> = Vec::new();
        while let Some(key) = map.next_key::<Name>()? {
            let name = &*key.0;
            if !name.is_ascii() || name.len() > 128 {
                return Err(de::Error::custom("a field name is not ASCII of at most 128 bytes"));
            } else if members.iter().any(|(other, _)| same_name(&other.0, name)) {
                return Err(de::Error::custom(format!("the field `{name}` is given twice")));
            } else if members.len() == MAX_MEMBERS {
                return Err(de::Error::custom(format!("an object has over {MAX_MEMBERS} fields")));
            }
            let member = if self.outermost && is_among(name, &CONVERSATIONS) {
                map.next_value()?
            } else {
                Member::Raw(map.next_value()?)
            };
            members.push((key, member));
        }
        Ok(Object(members))
    }
}

impl<'a> Deserialize<'a> for Member<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OneLevel)
    }
}

struct OneLevel;

impl<'a> Visitor<'a> for OneLevel {
    type Value = Member<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string, an object or a list of objects")
    }

    fn visit_str<E>(self, text: &str) -> Result<Member<'a>, E> {
        Ok(Member::Value(text.into()))
    }

    fn visit_map<A: MapAccess<'a>>(self, map: A) -> Result<Member<'a>, A::Error> {
        Members { outermost: false }.visit_map(map).map(Member::Object)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut elements: A) -> Result<Member<'a>, A::Error> {
        let (mut list, mut members) = (Vec::new(), 0);
        while let Some(object) = elements.next_element_seed(Members { outermost: false })? {
            if list.len() == MAX_ELEMENTS {
                return Err(de::Error::custom(format!("a list has over {MAX_ELEMENTS} items")));
            }
            members += object.0.len();
            if members > MAX_LIST_MEMBERS {
                return Err(de::Error::custom(format!(
                    "a list has over {MAX_LIST_MEMBERS} fields"
                )));
            }
            list.push(object);
        }
        Ok(Member::List(list))
    }
}
