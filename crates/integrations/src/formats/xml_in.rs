//! XML as a value. Prefixes are dropped, attributes are fields, and a repeated element is a list.

use encoding_rs::Encoding;
use indexmap::IndexMap;
use muster_model::{excerpt, limits};
use quick_xml::{
    NsReader, Reader, XmlVersion,
    escape::resolve_xml_entity,
    events::{BytesStart, Event},
    name::ResolveResult,
};

use super::{weight::Weight, xml_out::decoded_name};
use crate::data::{self, Val};

#[derive(Default)]
pub struct Element {
    pub name: String,
    /// Only of the outermost element.
    pub namespace: String,
    pub attributes: Vec<(String, String)>,
    pub children: Vec<Element>,
    text: String,
    is_nil: bool,
}

/// A declaration that could be read this way is not in UTF-16, whatever it says.
pub fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let Ok(Event::Decl(declaration)) = Reader::from_reader(bytes).read_event() else { return None };
    declaration.encoder().map(Encoding::output_encoding)
}

pub fn read(text: &str, what: &str) -> Result<Element, String> {
    let text = text.trim_start();
    let mut reader = NsReader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    root_of(&mut reader).map_err(|cause| {
        let line = text
            .bytes()
            .take(reader.buffer_position() as usize)
            .filter(|byte| *byte == b'\n')
            .count()
            + 1;
        format!("{what} could not be read as XML: {cause}, on line {line}")
    })
}

fn root_of(reader: &mut NsReader<&[u8]>) -> Result<Element, String> {
    let (mut open, mut current) = (Vec::new(), Element::default());
    let mut weight = Weight::default();
    loop {
        match reader.read_event().map_err(|cause| cause.to_string())? {
            Event::Start(_) if open.len() == limits::BODY_DEPTH => {
                return Err(format!("it is nested over {} deep", limits::BODY_DEPTH));
            }
            Event::Start(start) => {
                weight.add_element(start.attributes().with_checks(false).count())?;
                let element = Element::opened(reader, &start, open.is_empty())?;
                open.push(std::mem::replace(&mut current, element));
            }
            Event::End(_) => {
                let closed = std::mem::replace(&mut current, open.pop().unwrap_or_default());
                current.children.push(closed);
            }
            Event::Text(text) => current.text += &text.xml10_content(),
            Event::CData(text) => current.text += &text.xml10_content(),
            Event::GeneralRef(entity) => {
                match entity.resolve_char_ref().map_err(|cause| cause.to_string())? {
                    Some(letter) => current.text.push(letter),
                    None => {
                        let refuse = || {
                            format!("the entity {} is not one of XML's own five", excerpt(&entity))
                        };
                        current.text += resolve_xml_entity(&entity).ok_or_else(refuse)?;
                    }
                }
            }
            Event::DocType(declaration) if declaration.contains("<!ENTITY") => {
                return Err("it declares entities, which are never expanded".into());
            }
            Event::Eof if !open.is_empty() => {
                return Err(format!("<{}> is never closed", current.name));
            }
            Event::Eof => {
                let is_whole = current.children.len() == 1 && current.text.trim().is_empty();
                return current
                    .children
                    .pop()
                    .filter(|_| is_whole)
                    .ok_or("it must be one element".into());
            }
            _ => {}
        }
    }
}

impl Element {
    fn opened(
        reader: &NsReader<&[u8]>,
        start: &BytesStart,
        keeps_namespace: bool,
    ) -> Result<Self, String> {
        let (bound, name) = reader.resolver().resolve_element(start.name());
        let mut element = Self { name: decoded_name(name.into_inner()), ..Self::default() };
        if let (ResolveResult::Bound(namespace), true) = (bound, keeps_namespace) {
            element.namespace = namespace.0.into();
        }
        for attribute in start.attributes().with_checks(false) {
            let attribute = attribute.map_err(|cause| cause.to_string())?;
            let value = attribute
                .normalized_value(XmlVersion::Implicit1_0)
                .map_err(|cause| cause.to_string())?;
            let (bound, name) = reader.resolver().resolve_attribute(attribute.key);
            let namespace =
                if let ResolveResult::Bound(namespace) = bound { namespace.0 } else { "" };
            let is_about_xml = namespace.starts_with("http://www.w3.org/")
                || namespace.starts_with("http://schemas.xmlsoap.org/");
            match name.into_inner() {
                _ if attribute.key.as_namespace_binding().is_some() => {}
                "nil" if is_about_xml => element.is_nil = matches!(&*value, "true" | "1"),
                name if is_about_xml && name != "mustUnderstand" => {}
                name => element.attributes.push((decoded_name(name), value.into())),
            }
        }
        Ok(element)
    }

    /// Text beside attributes or children is the field `value`. Children that are all `item` are a list.
    pub fn into_value(self) -> Val {
        let text = self.text.trim();
        if self.is_nil {
            return Val::Null;
        }
        if self.attributes.is_empty() && self.children.is_empty() {
            return data::text(text);
        }
        if self.attributes.is_empty()
            && text.is_empty()
            && self.children.iter().all(|child| child.name == "item")
        {
            return self.children.into_iter().map(Self::into_value).collect();
        }
        self.into_members()
    }

    pub fn into_members(self) -> Val {
        let text = self.text.trim();
        let attributes = self.attributes.into_iter().map(|(name, value)| (name, data::text(value)));
        let children =
            self.children.into_iter().map(|child| (child.name.clone(), child.into_value()));
        let own = (!text.is_empty()).then(|| ("value".to_owned(), data::text(text)));
        let mut members = IndexMap::<_, Vec<_>>::new();
        for (name, value) in attributes.chain(children).chain(own) {
            members.entry(name).or_default().push(value);
        }
        data::object(members.into_iter().map(|(name, mut values)| match values.len() {
            1 => (name, values.remove(0)),
            _ => (name, Val::from_iter(values)),
        }))
    }
}
