use super::{Description, FAULT_NAMESPACE, namespace};
use crate::{
    definition::{Endpoint, Field, FieldType},
    formats::xml_out::{DECLARATION, encoded_name, escaped},
};

/// Room for fields that an answer has gained since its shape was found.
const ROOM_FOR_MORE: &str = "<xs:any namespace=\"##local\" processContents=\"lax\" minOccurs=\"0\" maxOccurs=\"unbounded\"/>";

fn element(name: &str, field: &Field, is_answer: bool) -> String {
    let simple = match field.kind {
        FieldType::String if field.values.is_empty() => Some("string"),
        FieldType::Integer => Some("long"),
        FieldType::Number => Some("decimal"),
        FieldType::Boolean => Some("boolean"),
        FieldType::Time => Some("dateTime"),
        FieldType::Any => Some("anyType"),
        FieldType::String | FieldType::Object => None,
    };
    let attributes = [
        simple.map(|simple| format!(" type=\"xs:{simple}\"")),
        (!field.is_needed()).then(|| " minOccurs=\"0\"".into()),
        field.list.then(|| " maxOccurs=\"unbounded\"".into()),
        is_answer.then(|| " nillable=\"true\"".into()),
    ];
    let note = (!field.description.is_empty()).then(|| {
        format!(
            "<xs:annotation><xs:documentation>{}</xs:documentation></xs:annotation>",
            escaped(&field.description)
        )
    });
    let own_type = match field.kind {
        _ if simple.is_some() => String::new(),
        FieldType::Object => sequence(
            field
                .fields
                .iter()
                .map(|own| element(&own.name, own, is_answer))
                .chain(is_answer.then(|| ROOM_FOR_MORE.into())),
        ),
        _ => {
            let values = String::from_iter(
                field
                    .values
                    .iter()
                    .map(|value| format!("<xs:enumeration value=\"{}\"/>", escaped(value))),
            );
            format!(
                "<xs:simpleType><xs:restriction base=\"xs:string\">{values}</xs:restriction></xs:simpleType>"
            )
        }
    };
    let attributes = String::from_iter(attributes.into_iter().flatten());
    format!(
        "\n<xs:element name=\"{}\"{attributes}>{}{own_type}</xs:element>",
        encoded_name(name),
        note.unwrap_or_default()
    )
}

fn sequence(elements: impl Iterator<Item = String>) -> String {
    format!(
        "<xs:complexType><xs:sequence>{}</xs:sequence></xs:complexType>",
        String::from_iter(elements)
    )
}

fn elements(endpoint: &Endpoint) -> String {
    let parameters = endpoint.parameters.iter().map(|field| element(&field.name, field, false));
    let request =
        sequence(parameters.chain(endpoint.body().map(|body| element("body", &body, false))));
    let result =
        element("result", endpoint.answer.shape.as_ref().unwrap_or(&Field::anything()), true);
    let (name, response) = (&endpoint.name, sequence([result].into_iter()));
    format!(
        "<xs:element name=\"{name}\">{request}</xs:element>\n<xs:element name=\"{name}Response\">{response}</xs:element>\n"
    )
}

impl Description {
    pub fn wsdl(&self) -> String {
        let each = |write: &dyn Fn(&str, &Endpoint) -> String| {
            String::from_iter(self.endpoints.iter().map(|endpoint| write(&endpoint.name, endpoint)))
        };
        let (own, service, address) =
            (namespace(&self.name), &self.name, escaped(&format!("{}/soap", self.url)));
        let elements = each(&|_, endpoint| elements(endpoint));
        let messages = each(&|name, _| {
            format!(
                r#"<message name="{name}Input"><part name="parameters" element="tns:{name}"/></message>
<message name="{name}Output"><part name="parameters" element="tns:{name}Response"/></message>
"#
            )
        });
        let operations = each(&|name, endpoint| {
            format!(
                r#"<operation name="{name}"><documentation>{}</documentation><input message="tns:{name}Input"/><output message="tns:{name}Output"/><fault name="problem" message="tns:problem"/></operation>
"#,
                escaped(&endpoint.summary)
            )
        });
        let versions = [("soap", "Soap11"), ("soap12", "Soap12")];
        let bindings = String::from_iter(versions.map(|(soap, binding)| {
            let operations = each(&|name, _| {
                format!(
                    r#"<operation name="{name}"><{soap}:operation soapAction="{own}:{name}"/><input><{soap}:body use="literal"/></input><output><{soap}:body use="literal"/></output><fault name="problem"><{soap}:fault name="problem" use="literal"/></fault></operation>
"#
                )
            });
            format!(
                r#"<binding name="{binding}" type="tns:Operations"><{soap}:binding style="document" transport="http://schemas.xmlsoap.org/soap/http"/>
{operations}</binding>
"#
            )
        }));
        let ports = String::from_iter(
            versions.map(|(soap, binding)| format!(r#"<port name="{binding}" binding="tns:{binding}"><{soap}:address location="{address}"/></port>"#)),
        );
        format!(
            r#"{DECLARATION}<definitions name="{service}" targetNamespace="{own}" xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:tns="{own}" xmlns:fault="{FAULT_NAMESPACE}"
  xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/" xmlns:soap12="http://schemas.xmlsoap.org/wsdl/soap12/" xmlns:xs="http://www.w3.org/2001/XMLSchema">
<types>
<xs:schema targetNamespace="{own}" elementFormDefault="qualified">
{elements}</xs:schema>
<xs:schema targetNamespace="{FAULT_NAMESPACE}" elementFormDefault="qualified">
<xs:element name="problem"><xs:complexType><xs:sequence><xs:element name="status" type="xs:int"/><xs:element name="step" type="xs:string" minOccurs="0"/></xs:sequence></xs:complexType></xs:element>
</xs:schema>
</types>
{messages}<message name="problem"><part name="problem" element="fault:problem"/></message>
<portType name="Operations">
{operations}</portType>
{bindings}<service name="{service}">{ports}</service>
</definitions>
"#
        )
    }
}
