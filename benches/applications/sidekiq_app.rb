# frozen_string_literal: true

# Sidekiq, with its default ten threads.

require 'sidekiq'

Sidekiq.redis = { url: "redis://127.0.0.1:#{Integer(ENV.fetch('SERVER_PORT'))}/0" }
Sidekiq.logger.level = :warn

# Stops the worker once every payload has arrived.
class SendEmail
  include Sidekiq::Worker

  PAYLOADS = File.readlines('payloads.txt', chomp: true)
  RECEIVED = Thread::Queue.new

  def self.fill
    PAYLOADS.each_with_index { |body, user| perform_async(user, body) }
    nil
  end

  def perform(user, body)
    unless body == PAYLOADS[user]
      warn("job #{user} did not arrive as it was sent")
      exit!(1)
    end
    RECEIVED.push(user)
    Process.kill('TERM', Process.pid) if RECEIVED.size == PAYLOADS.size
    nil
  end
end

SendEmail.fill unless Sidekiq.server?
