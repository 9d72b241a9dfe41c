"""The kinds of subscription. All but `email` are reached over HTTP."""

from trainshed_gateway.subscriptions.kinds.dingtalk import DINGTALK
from trainshed_gateway.subscriptions.kinds.feishu import FEISHU
from trainshed_gateway.subscriptions.kinds.slack import SLACK
from trainshed_gateway.subscriptions.kinds.webhook import WEBHOOK
from trainshed_gateway.subscriptions.kinds.wecom import WECOM

HTTP_KINDS = {"webhook": WEBHOOK, "slack": SLACK, "feishu": FEISHU, "dingtalk": DINGTALK, "wecom": WECOM}
