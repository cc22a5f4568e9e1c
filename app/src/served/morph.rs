//! Changes the page to match new HTML, and keeps the elements that stay: with them stay focus, typed
//! text, ticks and open dialogs.

use leptos::prelude::document;
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlSelectElement, Node};

pub fn lay_over(root: &Element, html: &str) -> Option<()> {
    let new = document().create_element("div").ok()?;
    new.set_inner_html(html);
    match_children(root, &new)
}

/// What makes two nodes the same one. Only an element's is longer than its name.
fn key(node: &Node) -> String {
    let Some(element) = node.dyn_ref::<Element>() else { return node.node_name() };
    let name = node.node_name();
    let marks: &[&str] = match name.as_str() {
        "OPTION" => &["value"],
        "OUTPUT" => &[],
        _ => &["id", "name", "class"],
    };
    name + " " + &marks.iter().find_map(|mark| element.get_attribute(mark)).unwrap_or_default()
}

fn match_children(old: &Node, new: &Node) -> Option<()> {
    let mut next = old.first_child();
    while let Some(wanted) = new.first_child() {
        let (wanted_key, is_element) = (key(&wanted), wanted.has_type::<Element>());
        let ahead =
            std::iter::successors(next.clone(), |node| node.next_sibling().filter(|_| is_element));
        let Some(kept) = ahead.into_iter().find(|node| key(node) == wanted_key) else {
            old.insert_before(&wanted, next.as_ref()).ok()?;
            continue;
        };
        remove_until(next, Some(&kept))?;
        next = kept.next_sibling();
        new.remove_child(&wanted).ok()?;
        match kept.dyn_ref::<Element>() {
            _ if kept.is_equal_node(Some(&wanted)) => {}
            Some(element) => match_element(element, wanted.unchecked_ref())?,
            None => kept.set_node_value(wanted.node_value().as_deref()),
        }
    }
    remove_until(next, None)
}

fn remove_until(mut next: Option<Node>, end: Option<&Node>) -> Option<()> {
    while let Some(node) = next.filter(|node| Some(node) != end) {
        next = node.next_sibling();
        node.parent_node()?.remove_child(&node).ok()?;
    }
    Some(())
}

fn match_element(old: &Element, new: &Element) -> Option<()> {
    // What a form's last action came to is known only here.
    if old.node_name() == "OUTPUT" {
        return Some(());
    }
    for name in old.get_attribute_names().concat(&new.get_attribute_names()).iter() {
        let name = name.as_string()?;
        match new.get_attribute(&name) {
            same if same == old.get_attribute(&name) => {}
            Some(value) => old.set_attribute(&name, &value).ok()?,
            None if name == "open" => {}
            None => old.remove_attribute(&name).ok()?,
        }
    }
    match old.dyn_ref() {
        Some(select) => match_options(select, new.unchecked_ref()),
        None => match_children(old, new),
    }
}

/// A browser moves the choice about while options come and go, so it is set afterwards. One that the server
/// has not heard of yet stays.
fn match_options(old: &HtmlSelectElement, new: &HtmlSelectElement) -> Option<()> {
    let (chosen, wanted) = (old.value(), new.value());
    let last_sent = old.query_selector("[selected]").ok()?.or(old.first_element_child());
    let is_own =
        last_sent.and_then(|option| option.get_attribute("value")).as_ref() != Some(&chosen);
    match_children(old, new)?;
    old.set_value(&chosen);
    if !is_own || old.selected_index() < 0 {
        old.set_value(&wanted);
    }
    Some(())
}
