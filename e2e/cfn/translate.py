"""Reads a SAM template's path and prints, as JSON, the CloudFormation that AWS would deploy."""

import json
import sys
from pathlib import Path
from typing import Any

from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator
from samtranslator.yaml_helper import yaml_parse


def package(template: dict[str, Any]) -> None:
    """Points local paths at S3, as `sam package` does. The key is the path."""
    for resource in template["Resources"].values():
        properties = resource.get("Properties", {})
        for name in ("CodeUri", "DefinitionUri"):
            if name in properties:
                properties[name] = f"s3://packaged/{properties[name]}"


def main() -> None:
    template: dict[str, Any] = yaml_parse(Path(sys.argv[1]).read_text(encoding="utf-8"))
    package(template)
    json.dump(Translator({}, Parser()).translate(template, parameter_values={}), sys.stdout)


main()
