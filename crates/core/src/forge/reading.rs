//! One close look at a pull request puts several questions that a forge answers from the same route.

use std::cell::RefCell;
use std::collections::HashMap;

use url::Url;

use crate::edges::HttpResponse;

/// The answers since a [`Reading`] began, by URL. There are none at other times.
#[derive(Default)]
pub struct SharedAnswers(RefCell<Option<HashMap<Url, HttpResponse>>>);

/// Until this is dropped, no route is read twice. So nothing may be written meanwhile.
#[must_use]
pub struct Reading<'r>(&'r SharedAnswers);

impl SharedAnswers {
    pub(super) fn begin_reading(&self) -> Reading<'_> {
        self.0.replace(Some(HashMap::new()));
        Reading(self)
    }

    pub(super) fn get(&self, url: &Url) -> Option<HttpResponse> {
        self.0.borrow().as_ref()?.get(url).cloned()
    }

    pub(super) fn add(&self, url: &Url, answer: &HttpResponse) {
        if let Some(answers) = self.0.borrow_mut().as_mut() {
            answers.insert(url.clone(), answer.clone());
        }
    }
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        self.0.0.take();
    }
}
