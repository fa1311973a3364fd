// The errors that a user of the page is likely to meet, in Chinese, by the server's English. Each {} is a value.

export default {
  "the prompt is too long for the model{}: lower TURNKEEP_MAX_PROMPT_TOKENS or max_prompt_tokens":
    "提示词超出了模型的长度限制{}：请调低 TURNKEEP_MAX_PROMPT_TOKENS。",
  "{} says the account's quota or balance is used up: top it up, or use another key":
    "{} 提示额度或余额已用完：请充值，或换一个密钥。",
  "{} refused the API key: check OPENAI_API_KEY, and that it belongs to OPENAI_BASE_URL":
    "{} 拒绝了密钥：请检查 OPENAI_API_KEY，并确认它与 OPENAI_BASE_URL 对应。",
  "{} denied access ({}): check that the key may use this model":
    "{} 拒绝访问（{}）：请确认密钥有权使用这个模型。",
  "{} does not know the model ({}): check MODEL_NAME or EMBEDDING_MODEL":
    "{} 没有这个模型（{}）：请检查 MODEL_NAME 或 EMBEDDING_MODEL。",
  "{} has no such endpoint or model: check MODEL_NAME, and OPENAI_BASE_URL, which often ends in /v1":
    "{} 没有这个接口或模型：请检查 MODEL_NAME 和 OPENAI_BASE_URL，后者通常以 /v1 结尾。",
  "{} is limiting the rate of requests: wait a moment and try again": "{} 正在限流：请稍后重试。",
  "{} timed out: try again, or give the model a longer timeout": "{} 响应超时：请重试，或延长模型的超时时间。",
  "{} broke off its answer: try again": "{} 的回答中断了：请重试。",
  "cannot connect to {} ({}): check OPENAI_BASE_URL, the network, and that the server is up":
    "连不上 {}（{}）：请检查 OPENAI_BASE_URL 和网络，并确认服务已启动。",
  "{} failed with HTTP {} ({}): try again later": "{} 出错了，HTTP {}（{}）：请稍后重试。",
  "{} refused the request with HTTP {} ({}): check the model's settings":
    "{} 拒绝了请求，HTTP {}（{}）：请检查模型的设置。",
  "this page has no valid token: open the address that `turnkeep ui` printed":
    "此页面的访问令牌已失效：请打开 turnkeep ui 输出的地址。",
  "that thread is no longer stored: reload the page": "这个对话已不存在：请刷新页面。",
  "that message is no longer stored: reload the page": "这条消息已不存在：请刷新页面。",
  "a reply is still being written in this thread: wait for it, or stop it":
    "这个对话还有回复没写完：请稍等，或先停止它。",
  "that is over the limit of {} bytes: shorten or split it": "内容超过了 {} 字节的上限：请缩短或拆分。",
  "{} is not a day: write it like 2027-03-01": "{} 不是有效的日期：请写成 2027-03-01 这样的形式。",
  "{} is not a time zone: use a name such as Asia/Shanghai, or UTC+8":
    "{} 不是时区：请写成 Asia/Shanghai 或 UTC+8 这样的形式。",
  "{} has {} characters and the limit is {}: shorten or split it":
    "内容太长（{}）：有 {} 个字符，上限是 {} 个。",
};
