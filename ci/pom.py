"""pom.py POM: prints it as Maven Central wants it, with MAVEN_GROUP_ID and PROJECT_URL from the environment."""

import os
import sys
from xml.etree import ElementTree

NAMESPACE = "http://maven.apache.org/POM/4.0.0"
REQUIRED = (
    "groupId artifactId version name description url "
    "licenses/license/name developers/developer/name scm/url scm/connection"
)


def main() -> None:
    ElementTree.register_namespace("", NAMESPACE)
    project, names = ElementTree.parse(sys.argv[1]).getroot(), {"": NAMESPACE}

    def put(path: str, text: str) -> None:
        element = project
        for tag in path.split("/"):
            found = element.find(tag, names)
            element = ElementTree.SubElement(element, f"{{{NAMESPACE}}}{tag}") if found is None else found
        element.text = text

    if group := os.environ.get("MAVEN_GROUP_ID"):
        put("groupId", group)
    if url := os.environ.get("PROJECT_URL"):
        put("url", url)
        put("scm/url", url)
        put("scm/connection", f"scm:git:{url}")
    if missing := [path for path in REQUIRED.split() if not project.findtext(path, namespaces=names)]:
        print(f"Maven Central would refuse the POM without {', '.join(missing)}; set PROJECT_URL", file=sys.stderr)
    ElementTree.indent(project)
    print(ElementTree.tostring(project, "unicode"))


if __name__ == "__main__":
    main()
