"""Our branches of mmengine's registries, which a config reaches by the prefix "boxloss."."""

from mmengine import registry

MODELS = registry.Registry("model", parent=registry.MODELS, scope="boxloss")
TASK_UTILS = registry.Registry("task util", parent=registry.TASK_UTILS, scope="boxloss")
