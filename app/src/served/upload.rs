//! Sends a file as it is. `fetch` cannot say how far an upload has come.

use muster_model::Problem;
use wasm_bindgen::{JsCast, JsValue, closure::Closure};
use web_sys::{Element, File, HtmlInputElement, ProgressEvent, XmlHttpRequest};

use crate::components::refusal_in;

pub fn chosen_file(form: &Element) -> Option<File> {
    form.query_selector("[type=file]").ok()??.unchecked_into::<HtmlInputElement>().files()?.get(0)
}

/// Returns the answer's text.
pub async fn send(url: &str, file: &File, output: &Element) -> Result<String, Problem> {
    let output = output.clone();
    let show = Closure::<dyn Fn(ProgressEvent)>::new(move |event: ProgressEvent| {
        let percent = (100.0 * event.loaded() / event.total()) as u32;
        let words = if percent < 100 { "Uploading" } else { "Storing" };
        output.set_class_name("notice");
        output.set_inner_html(&format!(r#"{words}… {percent}%<progress max="100" value="{percent}" aria-label="Upload"></progress>"#));
    });
    let sent = async {
        let request = XmlHttpRequest::new()?;
        request.open("POST", url)?;
        request.upload()?.set_onprogress(Some(show.as_ref().unchecked_ref()));
        let ended = js_sys::Promise::new(&mut |resolve, _| request.set_onloadend(Some(&resolve)));
        request.send_with_opt_blob(Some(file))?;
        ended.await?;
        Ok::<_, JsValue>((request.status()?, request.response_text()?.unwrap_or_default()))
    };
    match sent.await.unwrap_or_default() {
        (200, text) => Ok(text),
        (_, text) => Err(refusal_in(&text).unwrap_or_else(|| {
            Problem::unavailable("the upload was cut off, and nothing of it is kept")
        })),
    }
}
