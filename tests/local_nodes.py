"""Ray's provider of nodes on one machine, but each unpacks a job into a folder of its own, as real nodes do.

In a shared folder, a node that joins deletes the job's files while the others import them.
"""

import secrets
from unittest.mock import patch

from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class Provider(FakeMultiNodeProvider):
    def _create_node_with_resources_and_labels(self, *arguments):
        folder = f"runtime_resources-{secrets.token_hex(4)}"
        with self.lock, patch("ray._private.ray_constants.DEFAULT_RUNTIME_ENV_DIR_NAME", folder):
            super()._create_node_with_resources_and_labels(*arguments)
