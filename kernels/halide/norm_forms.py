"""The forms of activation that are compiled into a norm's passes over the data."""

FUSED_FORMS = "linear", "swish"
