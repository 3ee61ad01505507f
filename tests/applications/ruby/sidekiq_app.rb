# frozen_string_literal: true

# Sidekiq's jobs. As a program, `enqueue` adds some before any worker runs, and `check` does the rest.

require 'sidekiq'
require 'sidekiq/api'

SERVER = { url: "redis://127.0.0.1:#{Integer(ENV.fetch('SERVER_PORT'))}/0", timeout: 45 }.freeze
Sidekiq.configure_client { |config| config.redis = SERVER.dup }
Sidekiq.configure_server { |config| config.redis = SERVER.dup }

# Adds to a total, which shows that each job ran once.
class AddSquare
  include Sidekiq::Worker

  def perform(number)
    Sidekiq.redis { |redis| redis.incrby('total', number * number) }
  end
end

# Goes through the set of retries.
class FailOnce
  include Sidekiq::Worker
  sidekiq_retry_in { 3600 }

  def perform
    raise 'first attempt' if Sidekiq.redis { |redis| redis.incr('attempts') } == 1
  end
end

def wait_until(what)
  deadline = Time.now + SERVER[:timeout]
  until (value = yield)
    raise "gave up waiting for #{what}" if Time.now > deadline

    sleep 0.02
  end
  value
end

def counter(name)
  Sidekiq.redis { |redis| redis.get(name) }.to_i
end

def enqueue
  (1..19).each { |number| AddSquare.perform_async(number) }
  AddSquare.perform_in(1, 20)
end

def check_retry
  FailOnce.perform_async
  failure = wait_until('the failure') { Sidekiq::RetrySet.new.first }
  raise "wrong failure: #{failure.item}" unless failure['error_message'] == 'first attempt'

  failure.retry
  wait_until('the retry') { counter('attempts') == 2 }
end

def check
  wait_until('the queued and the scheduled jobs') { counter('total') == 2870 }
  check_retry

  stats = Sidekiq::Stats.new
  left = [stats.enqueued, stats.scheduled_size, stats.retry_size, stats.dead_size]
  raise "jobs left: #{left}" unless left.all?(&:zero?)

  wait_until("the worker's heartbeat") { Sidekiq::ProcessSet.new.count == 1 }
end

send(ARGV.fetch(0)) if $PROGRAM_NAME == __FILE__
